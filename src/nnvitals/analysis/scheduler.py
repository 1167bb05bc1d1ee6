"""Spreading layers over the cores.

Each core takes a whole layer with single-threaded BLAS, and NumPy releases the GIL while it works.
Threads inside BLAS would gain less, and their number changes the last digits of a result.
"""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Protocol, TypeVar

from threadpoolctl import ThreadpoolController

# More workers than this mostly add memory.
_MAX_DEFAULT_WORKERS = 16
# BLAS has one thread count for the process: overlapping runs would restore each other's limit.
_ONE_RUN_AT_A_TIME = threading.Lock()


class Sized(Protocol):
    """A matrix, or any other job on `rf` matrices of N >= M rows and columns."""

    @property
    def N(self) -> int: ...
    @property
    def M(self) -> int: ...
    @property
    def rf(self) -> int: ...


Job = TypeVar("Job", bound=Sized)
Result = TypeVar("Result")


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_DEFAULT_WORKERS)


def cost(matrix: Sized) -> int:
    """Relative time: the Gram product, plus an eigenvalue step worth about three square ones."""
    return matrix.rf * matrix.M**2 * (matrix.N + 3 * matrix.M)


def measure_all(
    measure: Callable[[Job], Result], matrices: Sequence[Job], workers: int
) -> Generator[tuple[Job, Result], None, None]:
    """Yield each matrix with its result, as they finish. The largest start first."""
    blas = ThreadpoolController().select(user_api="blas")
    with _ONE_RUN_AT_A_TIME, blas.limit(limits=1):
        # Some BLAS builds keep their thread count for each thread.
        pool = ThreadPoolExecutor(workers, initializer=lambda: blas.limit(limits=1))
        try:
            queue = sorted(matrices, key=cost, reverse=True)
            futures = {pool.submit(measure, matrix): matrix for matrix in queue}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C does not wait for the queue
