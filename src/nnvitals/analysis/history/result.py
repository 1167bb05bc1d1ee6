"""The result for a whole run."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nnvitals.analysis.comparison.names import match_names
from nnvitals.analysis.frames import Table, to_frame
from nnvitals.analysis.history.course import Course, course_of
from nnvitals.analysis.history.reading import COLUMNS, Reading, Snapshot
from nnvitals.analysis.shown import Shown
from nnvitals.analysis.summary import AVERAGED_ROLES

if TYPE_CHECKING:
    import pandas as pd

_EVENTS = ["left_noise", "settled", "below_two"]


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """The whole model at one step."""

    step: int
    source: str
    alpha_median: float | None  # over the hidden layers that are not random-like
    verdicts: dict[str, int] = field(hash=False)  # how many layers got each


@dataclass(frozen=True, kw_only=True)
class PassedOver:
    source: str
    reason: str


@dataclass(frozen=True, kw_only=True, repr=False)
class History(Shown):
    """What `track` or a `Monitor` found."""

    source: str
    notes: tuple[str, ...]
    checkpoints: tuple[Checkpoint, ...]
    layers: tuple[Course, ...]
    passed_over: tuple[PassedOver, ...]

    @property
    def steps(self) -> tuple[int, ...]:
        return tuple(checkpoint.step for checkpoint in self.checkpoints)

    @property
    def lost(self) -> tuple[Course, ...]:
        """The layers that had an alpha and end without one, as when a run diverges."""
        return tuple(
            course
            for course in self.layers
            if course.readings[-1].cause and any(one.alpha for one in course.readings)
        )

    def table(self) -> Table:
        """One row for each layer at each step, with the layer's events."""
        rows: list[list[object]] = [
            [reading.step, course.name]
            + [getattr(reading, column) for column in COLUMNS[2:]]
            + [getattr(course, event) for event in _EVENTS]
            for course in self.layers
            for reading in course.readings
        ]
        return Table(COLUMNS + _EVENTS, rows)

    def to_pandas(self) -> pd.DataFrame:
        """Return `table()`. Values that could not be measured are missing."""
        return to_frame(self.table())

    def text(self, *, full: bool = False) -> str:
        from nnvitals.analysis.history.text import describe

        return describe(self, full)


def history_of(
    source: str,
    snapshots: Sequence[Snapshot],
    notes: Sequence[str] = (),
    passed_over: Sequence[PassedOver] = (),
) -> History:
    """Sort snapshots, which are in step order, by layer. The last one's names are used."""
    courses = defaultdict[str, list[Reading]](list)
    for snapshot in reversed(snapshots):
        known = {}
        if any(reading.name not in courses for reading in snapshot.readings):
            shapes = {name: readings[0].shape for name, readings in courses.items()}
            known = match_names(shapes, {r.name: r.shape for r in snapshot.readings}).before_of
        for reading in snapshot.readings:
            courses[known.get(reading.name, reading.name)].append(reading)
    return History(
        source=source,
        notes=tuple(notes),
        checkpoints=tuple(map(checkpoint_of, snapshots)),
        layers=tuple(course_of(readings[::-1]) for readings in courses.values()),
        passed_over=tuple(passed_over),
    )


def checkpoint_of(snapshot: Snapshot) -> Checkpoint:
    hidden = [one for one in snapshot.readings if one.role in AVERAGED_ROLES]
    alphas = [one.alpha for one in hidden if one.alpha and one.verdict != "random-like"]
    return Checkpoint(
        step=snapshot.step,
        source=snapshot.source,
        alpha_median=statistics.median(alphas) if alphas else None,
        verdicts=dict(Counter(one.verdict for one in snapshot.readings)),
    )
