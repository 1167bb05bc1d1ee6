"""A run: the whole model over its steps, and one layer's course."""

from collections.abc import Sequence
from itertools import cycle
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from nnvitals.analysis.history.course import Course
from nnvitals.analysis.history.reading import Reading
from nnvitals.analysis.history.result import History
from nnvitals.analysis.kinds import by_kind
from nnvitals.numeric import Floats
from nnvitals.report.pictures.chart import (
    Cell,
    Chart,
    Grid,
    Mark,
    Picture,
    axis_over,
    floats,
    from_zero,
    nothing,
)
from nnvitals.report.pictures.model import ALPHA_LEGEND, BOUNDS, alpha_axis, paint_alpha, used
from nnvitals.report.pictures.palette import RAMP, SERIES
from nnvitals.report.pictures.spectrum import EIGENVALUE, SHARE_ABOVE

_Item = TypeVar("_Item")
_MOST_ROWS, _MOST_COLUMNS = 24, 60
_MOST_READINGS, _FEWEST_STEPS = 60_000, 30  # drawn in all, and for each layer
_UNEVEN = 10  # the ratio of gaps beyond which steps are drawn evenly spaced
_DOTTED_UP_TO = 40


class HistoryPictures:
    def __init__(self, history: History) -> None:
        self._history, steps = history, history.steps
        self._most = max(_MOST_READINGS // max(len(history.layers), 1), _FEWEST_STEPS)
        gaps = np.diff(steps)[:-1]  # a run may end at any step
        if len(steps) == 1:
            self._x = {steps[0]: 0.0}
            self._axis = axis_over("step", [0])._replace(ticks={0: f"{steps[0]:,}"})
        elif gaps.size and gaps.max() > _UNEVEN * gaps.min():
            self._x = {step: float(position) for position, step in enumerate(steps)}
            ticks = {self._x[step]: f"{step:,}" for step in evenly(steps, 12)}
            self._axis = axis_over("step, evenly spaced", [0, len(steps) - 1])._replace(ticks=ticks)
        else:
            self._x = {step: float(step) for step in steps}
            self._axis = axis_over("step", steps, whole=True)
        self._note = f"{self._most:,} of {len(steps):,} steps are drawn." * (
            len(steps) > self._most
        )

    def alphas(self, chosen: Sequence[int] | None = None) -> Chart:
        """Every layer and their median, or the chosen layers by name."""
        title, history = "Alpha over training", self._history
        positions = range(len(history.layers)) if chosen is None else chosen
        named = chosen is not None and len(chosen) <= len(SERIES)
        marks = []
        for position, tone in zip(positions, cycle(SERIES)):
            course = history.layers[position]
            readings, x = self._drawn(course)
            if not np.isnan(y := _learned(readings)).all():
                look = (tone, course.name, "") if named else ("blue", "", "faint")
                marks.append(Mark("line", x, y, *look, layers=[position]))
                if (lone := _alone(y)).any():
                    owners = [position] * int(lone.sum())
                    marks.append(Mark("points", x[lone], y[lone], look[0], layers=owners))
        if not marks:
            return nothing(title, "No layer has an alpha that can be told from that of noise.")
        y_axis = alpha_axis(*(mark.y for mark in marks))
        if not named:
            marks[0] = marks[0]._replace(label="each layer")
        if chosen is None:
            x = floats(list(self._x.values()))
            y = floats([one.alpha_median for one in history.checkpoints])
            marks.append(Mark("line", x, y, "ink", "median of the hidden layers"))
            marks += [Mark("points", x, y, "ink")] * (x.size <= _DOTTED_UP_TO)
        note = f"A layer is drawn only while it is not random-like. {self._note}".strip()
        return Chart(title, self._axis, y_axis, [*BOUNDS, *marks], note)

    def map(self) -> Picture:
        layers, steps = self._history.layers, evenly(self._history.steps, _MOST_COLUMNS)
        names = [course.name for course in layers]
        grouped = len(layers) > _MOST_ROWS
        rows = by_kind(names) if grouped else {name: [i] for i, name in enumerate(names)}
        title = f"Alpha by layer{' kind' * grouped} and step"
        if not rows or len(rows) > _MOST_COLUMNS:
            return nothing(title, "The layers fall into no small number of kinds.")
        by_step = [{one.step: one for one in course.readings} for course in layers]
        cells = []
        for row, group in enumerate(rows.values()):
            for column, step in enumerate(steps):
                if present := [i for i in group if step in by_step[i]]:
                    tone, text, middle = paint_alpha([by_step[i][step] for i in present])
                    cells.append(Cell(row, column, tone, text, present[middle]))
        note = "Each cell shows the median layer of its kind." * grouped
        columns = [f"{step:,}" for step in steps]
        return Grid(title, list(rows), columns, "step", cells, used(ALPHA_LEGEND, cells), note)

    def course(self, course: Course) -> list[Chart]:
        readings, x = self._drawn(course)
        columns = [
            (r.alpha, r.alpha_low, r.alpha_high, r.stable_rank, r.mp_spikes) for r in readings
        ]
        alpha, low, high, rank, spikes = floats(columns).T
        return [
            self._alpha(course, x, _learned(readings), alpha, low, high),
            _tails(evenly([one for one in readings if one.spectrum.any()], len(RAMP))),
            self._series("Stable rank", x, rank, whole=False),
            self._series("Spikes", x, spikes, whole=True),
        ]

    def _alpha(
        self, course: Course, x: Floats, learned: Floats, alpha: Floats, low: Floats, high: Floats
    ) -> Chart:
        if np.isnan(alpha).all():
            return nothing("Alpha", f"Nothing to draw: {course.readings[-1].cause}.")
        noise = np.isnan(learned) & ~np.isnan(alpha)
        marks = [
            *BOUNDS,
            Mark("band", x, low + 0 * learned, label="90% interval", upper=high),
            Mark("line", x, learned, label="alpha"),
        ]
        if (lone := _alone(learned)).any():
            marks.append(Mark("whiskers", x[lone], low[lone], upper=high[lone]))
        dotted = lone | (x.size <= _DOTTED_UP_TO)
        marks += [Mark("points", x[dotted], learned[dotted])] * bool(dotted.any())
        marks += [Mark("points", x[noise], alpha[noise], "grey", "random-like", "cross")] * bool(
            noise.any()
        )
        for step, tone, event in [
            (course.settled, "green", "settled"),
            (course.below_two, "red", "below 2"),
        ]:
            if step in self._x:
                label = f"{event} at {step:,}"
                marks.append(Mark("upright", [self._x[step]], (), tone, label, "dotted"))
        return Chart("Alpha", self._axis, alpha_axis(alpha, low), marks, self._note)

    def _series(self, title: str, x: Floats, y: Floats, whole: bool) -> Chart:
        if np.isnan(y).all():
            return nothing(title, "It was not measured.")
        marks = [Mark("line", x, y)] + [Mark("points", x, y)] * (x.size == 1)
        return Chart(title, self._axis, from_zero(title.lower(), y)._replace(whole=whole), marks)

    def _drawn(self, course: Course) -> tuple[Sequence[Reading], Floats]:
        readings = evenly(course.readings, self._most)
        return readings, floats([self._x.get(one.step) for one in readings])


def evenly(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    """At most so many, with the first and the last."""
    if len(items) <= most:
        return items
    return [items[i * (len(items) - 1) // (most - 1)] for i in range(most)]


def _learned(readings: Sequence[Reading]) -> Floats:
    """The alpha of a random-like layer means nothing."""
    return floats([None if one.verdict == "random-like" else one.alpha for one in readings])


def _alone(y: Floats) -> NDArray[np.bool_]:
    """The values between two gaps, which a line or a band does not show."""
    gap = np.pad(np.isnan(y), 1, constant_values=True)
    return np.asarray(gap[:-2] & ~gap[1:-1] & gap[2:])


def _tails(readings: Sequence[Reading]) -> Chart:
    title, marks = "Tails overlaid (CCDF)", []
    for one, tone in zip(readings, RAMP[len(RAMP) - len(readings) :], strict=True):
        share = one.ranks / one.num_evals
        shown = (share <= 0.9) & (one.spectrum > 1e-9 * one.spectrum[0])
        marks.append(Mark("line", one.spectrum[shown], share[shown], tone, f"step {one.step:,}"))
    if not any(np.size(mark.x) > 1 for mark in marks):
        return nothing(title, "There are too few eigenvalues to draw.")
    x = axis_over(EIGENVALUE, *(mark.x for mark in marks), log=True)
    return Chart(title, x, axis_over(SHARE_ABOVE, *(mark.y for mark in marks), log=True), marks)
