"""Running a list of jobs to the end, as every command does."""

import os
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing, nullcontext
from typing import Any

import numpy as np

from nnvitals.analysis.scheduling import machine
from nnvitals.analysis.scheduling.jobs import Job, Result, cost, footprint
from nnvitals.analysis.scheduling.journal import Journal
from nnvitals.analysis.scheduling.local import run_here
from nnvitals.analysis.scheduling.progress import with_progress
from nnvitals.analysis.scheduling.remote import run_on
from nnvitals.analysis.tables import counted
from nnvitals.errors import InputError, InputTypeError
from nnvitals.numeric import positive_count
from nnvitals.sources.tensor import some

# How a cause starts that lies outside the weights, such as a lost connection.
PASSING_FAULT = "stopped by a fault"


def count_workers(workers: int | None) -> int:
    return machine.default_workers() if workers is None else positive_count(workers, "workers")


def met_a_fault(result: object) -> bool:
    return (getattr(result, "cause", None) or "").startswith(PASSING_FAULT)


def are_stored(*sources: object) -> bool:
    """Whether a later run could tell that the sources are unchanged. Live models can't say."""
    return all(source is None or isinstance(source, str | os.PathLike) for source in sources)


def run_jobs(
    measure: Callable[[Job], Result],
    jobs: Sequence[Job],
    workers: int,
    progress: bool = False,
    *,
    need: Callable[[Job], int] = footprint,
    max_memory: object = None,
    executor: Executor | None = None,
    journal_of: type[Result] | None = None,
) -> tuple[Result, ...]:
    """Return the results in the order of the jobs. Given their type, a long run can be resumed."""
    journal = Journal(journal_of, (measure, jobs, np.__version__)) if journal_of else None
    done = journal.read() if journal else {}
    largest_first = sorted(range(len(jobs)), key=lambda number: -cost(jobs[number]))
    left = {number: jobs[number] for number in largest_first if number not in done}
    results = _start(measure, left, workers, need, max_memory, executor)
    with closing(results), journal.recording() if journal else nullcontext():
        for number, result in _shown(results, jobs, done) if progress and jobs else results:
            done[number] = result
            if journal and not met_a_fault(result):
                journal.add(number, result)
    if journal:
        journal.check_files()
        if not any(map(met_a_fault, done.values())):
            journal.close()
    return tuple(done[number] for number in range(len(jobs)))


def _shown(
    results: Iterable[tuple[int, Result]], jobs: Sequence[Job], resumed: Collection[int]
) -> Iterable[tuple[int, Result]]:
    title = f"Analysing {counted(len(jobs), 'layer')}."
    if resumed:
        title += f" Resuming: {len(resumed):,} were done in an earlier run."
    costs = list(map(cost, jobs))
    done = sum(costs[number] for number in resumed)
    return with_progress(results, title, sum(costs), lambda result: costs[result[0]], done)


def _start(
    measure: Callable[[Job], Result],
    jobs: Mapping[int, Job],
    workers: int,
    need: Callable[[Job], int],
    max_memory: object,
    executor: Any,
) -> Generator[tuple[int, Result], None, None]:
    if executor is not None and not isinstance(executor, Executor):
        raise InputTypeError(
            f"executor must be a concurrent.futures.Executor; got {type(executor).__name__}. "
            "For a Dask client, pass client.get_executor()."
        )
    needs = {number: need(job) for number, job in jobs.items()}
    limit = machine.memory_limit() if max_memory is None else machine.parse_size(max_memory)
    if executor is None or max_memory is not None:
        _refuse_too_large(
            [(size, jobs[n].name) for n, size in needs.items() if size > limit], limit
        )
    if executor:
        return run_on(executor, measure, jobs)
    budget = limit - machine.memory_in_use() if max_memory is None else limit
    return run_here(measure, jobs, needs, workers, budget)


def _refuse_too_large(too_large: Sequence[tuple[int, str]], limit: int) -> None:
    if too_large:
        most, names = max(too_large)[0], [name for _, name in too_large]
        raise InputError(
            f"not enough memory for {some(names)}: up to {machine.format_size(most)} may be "
            f"needed, and the limit is {machine.format_size(limit)}. Raise it with --max-memory, "
            "or leave such layers out with --exclude."
        )
