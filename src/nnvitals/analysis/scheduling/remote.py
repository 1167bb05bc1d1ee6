"""Handing jobs to an executor, whose workers may be other processes or other machines."""

import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from functools import partial

from nnvitals.analysis.scheduling.blas import limiter, single_threaded
from nnvitals.analysis.scheduling.jobs import Job, Result
from nnvitals.analysis.store import code_digest
from nnvitals.errors import Error, InputError, NotFoundError, StorageError
from nnvitals.extras import require
from nnvitals.sources.tensor import some

_CONNECT_SECONDS = 10


def run_on(
    executor: Executor, measure: Callable[[Job], Result], jobs: Mapping[int, Job]
) -> Generator[tuple[int, Result], None, None]:
    """Yield each job's number with its result. If any is lost, raise once the others are done."""
    with single_threaded(jobs.values()):  # the workers may be threads of this process
        yield from _collect(executor, measure, jobs)


def _collect(
    executor: Executor, measure: Callable[[Job], Result], jobs: Mapping[int, Job]
) -> Generator[tuple[int, Result], None, None]:
    futures, lost = {}, {}
    try:
        for number, job in jobs.items():
            # Without arguments, since Dask would look inside them for tasks of its own.
            futures[executor.submit(partial(_work, code_digest(), measure, job))] = number
        for future in as_completed(futures):
            try:
                result = future.result()
            except Error:
                raise
            except Exception as error:
                lost[jobs[futures[future]].name] = error
            else:
                yield futures[future], result
    except RuntimeError as error:  # how an executor says that it is shut down or broken
        raise StorageError(f"the executor takes no more work: {error}. Start a new one.") from error
    finally:
        for future in futures:
            future.cancel()
    for cause in lost.values():
        raise StorageError(
            f"the workers could not finish {some(list(lost))}: {type(cause).__name__}: {cause}. "
            "See that they are up, with nnvitals and enough memory, and run the command again."
        ) from cause


def _work(expected_code: str, measure: Callable[[Job], Result], job: Job) -> Result:
    if code_digest() != expected_code:
        raise InputError("a worker has another version of nnvitals. Install the same one on all.")
    limiter([job])()  # for good: a worker's other threads may be in the middle of their jobs
    result = measure(job)
    if FileNotFoundError.__name__ in (getattr(result, "cause", None) or ""):
        raise NotFoundError(
            f"a worker cannot find the file of {job.name}. Keep the checkpoint on storage that "
            "all workers have at the same path or, for a hub id, stream it."
        )
    return result


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    distributed = require("distributed", extra="dask", to="use a cluster")
    try:
        distributed.comm.resolve_address(address)  # a client would hang on a malformed one
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StorageError(
            f"cannot reach a Dask scheduler at {address}: {error}. Use the address that "
            "`dask scheduler` prints, such as tcp://host:8786."
        ) from error
    with client:
        if not client.nthreads():
            print(f"Waiting for the first worker to join {address}.", file=sys.stderr)
        yield client.get_executor(pure=False)
