"""Keeping BLAS to one thread, so that each core can take a job of its own."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from threadpoolctl import ThreadpoolController

from nnvitals.analysis.scheduling.jobs import Sized
from nnvitals.spectra.solvers import lapack

# BLAS has one thread count for the process: overlapping runs would restore each other's limit.
_ONE_RUN_AT_A_TIME = threading.RLock()


def limiter(jobs: Iterable[Sized]) -> Callable[..., Any]:
    """Return a function that limits every BLAS that the jobs will use."""
    if any(job.M >= lapack.USED_FROM for job in jobs):
        lapack.load()
    return partial(ThreadpoolController().select(user_api="blas").limit, limits=1)


@contextmanager
def single_threaded(jobs: Iterable[Sized]) -> Iterator[Callable[..., Any]]:
    """Yield the limiter too, since some builds keep a count for each thread."""
    limit = limiter(jobs)
    with _ONE_RUN_AT_A_TIME, limit():
        yield limit
