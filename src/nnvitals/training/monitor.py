"""Reading a model's layers while it trains."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from nnvitals.analysis.analyze import analyze
from nnvitals.analysis.history.reading import Snapshot, take_snapshot
from nnvitals.analysis.history.result import History, history_of
from nnvitals.analysis.run import count_workers
from nnvitals.analysis.scheduling.jobs import cost
from nnvitals.errors import InputError
from nnvitals.numeric import positive_count
from nnvitals.paths import user_path
from nnvitals.report import history_file
from nnvitals.sources.inventory import take_inventory
from nnvitals.sources.options import source_options
from nnvitals.training.budget import Budget
from nnvitals.training.distributed import is_rank_zero, refuse_sharded
from nnvitals.training.loggers import as_loggers, metrics_of

# A cautious guess at the first reading's time, on one core. Later ones go by the one before.
_COST_PER_SECOND, _SECONDS_PER_LAYER = 2.5e10, 0.003
_LEAST_GAP = 0.02  # of the steps so far, so that a long run's history stays small


class Monitor:
    """Measures every layer now and then, and logs the result. It only reads the model.

    Call `step` after each optimiser step, and `finish` at the end, or use it in a `with` block.

    Args:
        model: anything in memory that `analyze` takes.
        log: a TensorBoard `SummaryWriter`, a function of (metrics, step), or a list of them.
        history: a file to append each reading to, which `load` reads.
        every: read only at multiples of this step. By default, as often as the budget allows.
        budget: the most time to take, as a share of the training time. None is no limit.
        workers: how many cores to use. By default all, up to 16.
        options: include, exclude, conv, layout and split, as for `analyze`.
    """

    def __init__(
        self,
        model: object,
        *,
        log: object = None,
        history: str | os.PathLike[str] | None = None,
        every: int | None = None,
        budget: float | None = 0.05,
        workers: int | None = None,
        **options: Any,
    ) -> None:
        every = None if every is None else positive_count(every, "every")
        if budget is not None and not (isinstance(budget, float | int) and 0 < budget <= 1):
            raise InputError(f"budget is a share, such as 0.05 for 5%, or None; got {budget!r}.")
        refuse_sharded(model)
        reading = source_options(**options)
        self.model, self._every, self._loggers = model, every, as_loggers(log)
        self._path = None if history is None else user_path(history).absolute()
        self._options = {**options, "include": reading.include, "exclude": reading.exclude}
        self._workers = count_workers(workers)
        self._source, matrices, *_ = take_inventory(model, reading)
        work = sum(map(cost, matrices)) / _COST_PER_SECOND / min(self._workers, len(matrices) or 1)
        self._budget = Budget(budget, work + _SECONDS_PER_LAYER * len(matrices))
        self._snapshots: list[Snapshot] = []
        self._step: int | None = None
        self._measured: int | None = None

    def step(self, step: int | None = None, *, model: object = None) -> bool:
        """Take a reading if one is due and affordable, and return whether it did.

        Args:
            step: the number of optimiser steps so far. By default, the calls are counted.
            model: the new weights, where each step makes new arrays, as in JAX.
        """
        previous = self._step
        step = self._advance((previous or 0) + 1 if step is None else step, model)
        if not (is_rank_zero() and self._budget.allows() and self._is_due(step, previous)):
            return False
        return self._read(step)

    def measure(self, step: int | None = None, *, model: object = None) -> bool:
        """Take a reading now, whatever the budget. Later readings wait until it is paid for."""
        step = self._advance((self._step or 0) if step is None else step, model)
        return is_rank_zero() and self._read(step)

    def finish(self) -> None:
        """Read the last step, for which time has been kept back."""
        if not is_rank_zero() or self._step in (None, self._measured):
            return
        if self._budget.allows(last=True):
            self.measure()
        elif self._measured is None:
            warnings.warn(
                f"nnvitals took no reading: one takes about {self._budget.expected:.2g} s, too "
                f"much of a run of {self._budget.trained:.2g} s. Raise the budget.",
                stacklevel=2,
            )

    @property
    def history(self) -> History:
        """The readings so far, with those of earlier runs if they share the history file."""
        if self._path and self._path.exists():
            return history_file.from_lines(self._path.read_bytes())
        return history_of(self._source, self._snapshots)

    @property
    def seconds(self) -> float:
        """The time that readings have taken, logging included."""
        return self._budget.spent

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.finish()

    def _advance(self, step: Any, model: object) -> int:
        if not hasattr(step, "__index__"):
            raise InputError(f"step must be a whole number; got {step!r:.40}.")
        # Not before now, since the processes of a run may not have had their ranks.
        if self._step is None and self._path and is_rank_zero():
            history_file.start(self._path)
        self.model = self.model if model is None else model
        self._step = int(step)
        return self._step

    def _is_due(self, step: int, previous: int | None) -> bool:
        if step == self._measured:
            return False
        if self._every:
            return (
                step // self._every != (step - 1 if previous is None else previous) // self._every
            )
        return self._measured is None or abs(step - self._measured) >= _LEAST_GAP * step

    def _read(self, step: int) -> bool:
        self._measured, snapshot = step, None
        with self._budget.spending():
            with _harmless(f"read the model at step {step}"):
                refuse_sharded(self.model)
                analysis = analyze(self.model, device="cpu", workers=self._workers, **self._options)
                snapshot = take_snapshot(analysis, step)
            if snapshot:
                self._record(snapshot)
        return snapshot is not None

    def _record(self, snapshot: Snapshot) -> None:
        with _harmless("extend its history"):
            if self._path:
                history_file.append(self._path, snapshot)
            else:
                history_file.add_snapshot(self._snapshots, snapshot)
        for logger in self._loggers:
            with _harmless("log a reading"):
                logger(metrics_of(snapshot), snapshot.step)


@contextmanager
def _harmless(action: str) -> Iterator[None]:
    """A full disk or a logger's outage must not end the training."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"nnvitals could not {action}: {type(error).__name__}: {error}", stacklevel=5)
