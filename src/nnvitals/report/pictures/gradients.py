"""A gradient check: claimed against measured values, where the errors lie, and the step size."""

import math
from collections.abc import Sequence

import numpy as np

from nnvitals.gradients.result import ArgumentCheck, GradientCheck, Sample
from nnvitals.gradients.steps import StepErrors
from nnvitals.report.pictures.chart import (
    Cell,
    Chart,
    Grid,
    Mark,
    Picture,
    axis_over,
    floats,
    nothing,
)
from nnvitals.terminal import shortened

_SIDE = 48  # cells along each side of a map, at most
_MOST_WRONG = 1024
_LEAST_ERROR = 1e-17  # where an exact agreement is drawn


def claimed_vs_measured(arguments: Sequence[ArgumentCheck]) -> Chart:
    title = "Claimed against measured"
    read = [(s, one.verdict == "inconclusive") for one in arguments for s in _samples(one)]
    finite = [
        (s, doubt) for s, doubt in read if math.isfinite(s.claimed + s.measured + s.error_bar)
    ]
    if not finite:
        return nothing(title, f"No slope could be compared: {arguments[0].finding}.")
    samples, unsure = [s for s, _ in finite], np.array([doubt for _, doubt in finite])
    claimed, measured, bar = floats([(s.claimed, s.measured, s.error_bar) for s in samples]).T
    wrong = np.array([sample.wrong for sample in samples])
    x = axis_over("claimed", claimed, measured)
    marks = [
        Mark("line", [x.low, x.high], [x.low, x.high], "muted", "claimed = measured", "dashed"),
        Mark("whiskers", claimed, measured - bar, "grey", upper=measured + bar),
    ]
    for chosen, look in [
        (~wrong & ~unsure, ("blue", "agrees", "circle")),
        (~wrong & unsure, ("amber", "inconclusive", "ring")),
        (wrong, ("red", "wrong", "cross")),
    ]:
        if chosen.any():
            marks.append(Mark("points", claimed[chosen], measured[chosen], *look))
    probes = sum(sample.entry is None for sample in samples)
    notes = [f"{probes:,} of the points are probes of many entries at once."] * bool(probes)
    notes += [f"Left out: {len(read) - len(samples):,} not finite."] * (len(read) > len(samples))
    return Chart(title, x, x._replace(label="measured"), marks, " ".join(notes), square=True)


def _samples(argument: ArgumentCheck) -> list[Sample]:
    """The sample is thinned, and may have missed a lone wrong entry."""
    seen = {sample.entry for sample in argument.samples}
    missed = [
        Sample(one.index, one.claimed, one.measured, one.error_bar or 0, wrong=True)
        for one in argument.mismatches[:_MOST_WRONG]
        if one.index not in seen and one.measured is not None
    ]
    unusable = {one.index for one in argument.mismatches if not math.isfinite(one.claimed)}
    kept = [s._replace(claimed=math.nan) if s.entry in unusable else s for s in argument.samples]
    return kept + missed


def worst_argument(check: GradientCheck) -> ArgumentCheck:
    return max(check.arguments, key=lambda a: (a.verdict == check.verdict, len(a.mismatches)))


def wrong_elements(argument: ArgumentCheck) -> Picture:
    """The last axis runs across, and the others down. In a large array, entries share cells."""
    title, shape = f"Wrong elements of {shortened(argument.name, 28)}", argument.shape or (1,)
    if not argument.samples:
        return nothing(title, f"No entry was read: {argument.finding}.")
    size = math.prod(shape)
    width = shape[-1] if len(shape) > 1 else size if size <= _SIDE else math.ceil(math.sqrt(size))
    height = math.ceil(size / width)
    down, across = math.ceil(height / _SIDE), math.ceil(width / _SIDE)

    def cell_of(index: tuple[int, ...]) -> tuple[int, int]:
        row, column = divmod(int(np.ravel_multi_index(index or (0,), shape)), width)
        return row // down, column // across

    every = argument.entries_read == size
    unsure = argument.verdict == "inconclusive"
    read, meaning = ("amber", "inconclusive") if unsure else ("least", "no error found")
    tones = {
        (row // down, column // across): read
        for row in range(0, height if every else 0, down)
        for column in range(0, min(width, size - row * width), across)
    }
    tones |= {cell_of(s.entry): read for s in argument.samples if s.entry is not None}
    tones |= {cell_of(one.index): "red" for one in argument.mismatches}
    legend = {"red": "wrong", read: meaning}
    legend |= {} if every else {"pale": "not read on its own"}
    notes = [f"A cell holds up to {down * across:,} entries."] * (down * across > 1)
    if not every:
        notes.append(f"{argument.entries_read:,} of {size:,} entries were read on their own.")
    if argument.verdict == "fail" and not (every and argument.mismatches):
        notes.append(f"The map does not show all of it: {argument.finding}.")
    rows = [str(row * (width if len(shape) == 1 else 1)) for row in range(0, height, down)]
    labels = {1: ("index", "+ index") if height > 1 else ("", "index"), 2: ("row", "column")}.get(
        len(shape)
    )
    row_label, column_label = labels or ("the other axes, flattened", "last axis")
    rows = rows if row_label else [""]
    columns = [str(column) for column in range(0, width, across)]
    cells = [Cell(*place, tone) for place, tone in tones.items()]
    note, background = " ".join(notes), "" if every else "pale"
    return Grid(title, rows, columns, column_label, cells, legend, note, row_label, background)


def step_sizes(errors: StepErrors) -> Chart:
    title = "Error against step size"
    if np.isnan(errors.central).all() and np.isnan(errors.forward).all():
        return nothing(title, "The gradient, or f at every step, is NaN or infinite.")
    central, forward = errors.central.clip(_LEAST_ERROR), errors.forward.clip(_LEAST_ERROR)
    marks = [
        Mark("line", errors.steps, forward, "muted", "forward differences", "dashed"),
        Mark("line", errors.steps, central, label="central differences"),
    ]
    x = axis_over("step, relative to the size of x", errors.steps, log=True)
    y = axis_over("relative error", central, forward, [1e-10, 1], log=True)
    return Chart(title, x, y, marks)
