"""Print the seconds for an analysis, then for only its Gram and eigenvalue calls, on all cores.

    python benchmarks/bare_calls.py FOLDER

Imports are not timed, and the bare calls find their weights ready in memory.
"""

import sys
import time
from functools import partial

import numpy as np

import nnvitals as nv
from nnvitals.analysis.route import suits_single
from nnvitals.analysis.run import count_workers, run_jobs
from nnvitals.sources.decoding.numbers import widen
from nnvitals.sources.inventory import take_inventory
from nnvitals.sources.options import source_options
from nnvitals.spectra.gram import Arithmetic
from nnvitals.spectra.solvers import lapack


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(folder):
    matrices = take_inventory(folder, source_options()).matrices
    types = {matrix: np.float32 if suits_single(matrix) else np.float64 for matrix in matrices}
    loaded = {m: list(m.blocks(partial(widen, dtype=dtype))) for m, dtype in types.items()}

    def bare(matrix):
        first, *others = loaded[matrix]
        large = matrix.rf == 1 and matrix.M >= lapack.USED_FROM
        out = lapack.empty_square(matrix.M, first.dtype)[None] if large else None
        gram = np.matmul(first.swapaxes(1, 2), first, out=out)
        for block in others:
            gram += block.swapaxes(1, 2) @ block
        return Arithmetic().eigenvalues(gram)

    jobs = partial(nv.analyze, folder), partial(run_jobs, bare, matrices, count_workers(None))
    rounds = [list(map(seconds, jobs)) for _ in range(2)]  # the first pays for imports
    print(*rounds[-1])


if __name__ == "__main__":
    main(sys.argv[1])
