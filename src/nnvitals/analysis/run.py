"""Running a list of jobs to the end, as every command does."""

from collections.abc import Callable, Sequence
from contextlib import closing

from nnvitals.analysis.progress import with_progress
from nnvitals.analysis.scheduler import Job, Result, default_workers, measure_all
from nnvitals.numeric import positive_count


def count_workers(workers: int | None) -> int:
    return default_workers() if workers is None else positive_count(workers, "workers")


def run_jobs(
    measure: Callable[[Job], Result], jobs: Sequence[Job], workers: int, progress: bool = False
) -> tuple[Result, ...]:
    """Return the results in the order of the jobs."""
    with closing(measure_all(measure, jobs, workers)) as results:
        shown = with_progress(results, jobs) if progress and jobs else results
        by_job = {id(job): result for job, result in shown}
    return tuple(by_job[id(job)] for job in jobs)
