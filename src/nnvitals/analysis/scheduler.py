"""Spreading layers over the cores.

LAPACK's eigenvalue routines gain little from threads, so each core takes a whole layer with
single-threaded BLAS. NumPy releases the GIL while it works.
"""

import os
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from threadpoolctl import ThreadpoolController

from nnvitals.analysis.layer import Layer, measure_layer
from nnvitals.sources.matrix import Matrix

# More workers than this mostly add memory.
_MAX_DEFAULT_WORKERS = 16
# The cost of a 1,000 x 1,000 matrix. Below it, BLAS threads cost more than they save.
_WORTH_THREADS = 4e9
# BLAS has one thread count for the process: overlapping runs would restore each other's limit.
_ONE_RUN_AT_A_TIME = threading.Lock()


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_DEFAULT_WORKERS)


def cost(matrix: Matrix) -> int:
    """Relative time: the Gram product, plus an eigenvalue step worth about three square ones."""
    return matrix.rf * matrix.M**2 * (matrix.N + 3 * matrix.M)


def measure_all(
    matrices: Sequence[Matrix], workers: int
) -> Generator[tuple[Matrix, Layer], None, None]:
    """Yield each matrix with its result, as they finish."""
    with _ONE_RUN_AT_A_TIME:
        yield from _largest_first(sorted(matrices, key=cost), workers)


def _largest_first(queue: list[Matrix], workers: int) -> Iterator[tuple[Matrix, Layer]]:
    blas = ThreadpoolController().select(user_api="blas")

    # A layer that outweighs all the rest would leave the other cores idle: it gets them all.
    remaining = sum(map(cost, queue))
    while queue and cost(queue[-1]) > max(remaining / 2, _WORTH_THREADS):
        matrix = queue.pop()
        remaining -= cost(matrix)
        with blas.limit(limits=workers):
            layer = measure_layer(matrix)
        yield matrix, layer

    with blas.limit(limits=1):
        # Some BLAS builds keep their thread count for each thread.
        pool = ThreadPoolExecutor(workers, initializer=lambda: blas.limit(limits=1))
        try:
            futures = {pool.submit(measure_layer, matrix): matrix for matrix in reversed(queue)}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C does not wait for the queue
