"""Spreading jobs over this machine's cores, within a budget of memory.

Each core takes a whole job, largest first; NumPy and LAPACK release the GIL while they work. Once
none is left to start, the idle cores help with those that are still running.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue

from nnvitals.analysis.scheduling.blas import single_threaded
from nnvitals.analysis.scheduling.jobs import Job, Result
from nnvitals.cores import helped_by


class _Board:
    """The jobs that wait, by number, and the memory that is free for them."""

    def __init__(self, needs: Mapping[int, int], workers: int, budget: int) -> None:
        self._needs, self._workers, self._free = needs, workers, budget
        self._waiting, self._running, self._stopped = deque(needs), 0, False
        self._changed = threading.Condition()

    def take(self) -> int | None:
        """The largest job or, while that does not fit, the smallest. None when there are none."""
        with self._changed:
            while self._waiting:
                for end, pop in (0, self._waiting.popleft), (-1, self._waiting.pop):
                    if (need := self._needs[self._waiting[end]]) <= self._free or not self._running:
                        self._free, self._running = self._free - need, self._running + 1
                        return pop()
                self._changed.wait()
        return None

    def finish(self, number: int) -> None:
        with self._changed:
            self._free, self._running = self._free + self._needs[number], self._running - 1
            self._changed.notify_all()

    def share(self, number: int) -> int:
        """How many cores a running job may use now."""
        if self._stopped:
            raise CancelledError
        if self._waiting:
            return 1
        affordable = 1 + self._free // (self._running * self._needs[number])
        return max(1, min(self._workers // self._running, affordable))

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._waiting.clear()
            self._changed.notify_all()


def run_here(
    measure: Callable[[Job], Result],
    jobs: Mapping[int, Job],
    needs: Mapping[int, int],
    workers: int,
    budget: int,
) -> Generator[tuple[int, Result], None, None]:
    """Yield each job's number with its result, as they finish."""
    board = _Board({number: needs[number] for number in jobs}, workers, budget)
    finished: SimpleQueue[tuple[int, Result] | BaseException] = SimpleQueue()
    turn = threading.Lock()

    def work(helpers: ThreadPoolExecutor) -> None:
        while (number := board.take()) is not None:
            try:
                with helped_by(helpers, partial(board.share, number), turn):
                    finished.put((number, measure(jobs[number])))
            except BaseException as error:
                finished.put(error)
            board.finish(number)

    with (
        single_threaded(jobs.values()) as limit,
        ThreadPoolExecutor(workers, initializer=limit) as helpers,
        ThreadPoolExecutor(workers, initializer=limit) as pool,
    ):
        try:
            for _ in range(min(workers, len(jobs))):
                pool.submit(work, helpers)
            for _ in jobs:
                if isinstance(outcome := finished.get(), BaseException):
                    raise outcome
                yield outcome
        finally:
            board.stop()  # so that Ctrl-C waits neither for the queue nor for a long job
