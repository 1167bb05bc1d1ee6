"""Two models: how far each layer moved, what became of its alpha, and its spectra overlaid."""

import statistics
from bisect import bisect
from collections.abc import Sequence

import numpy as np

from nnvitals.analysis.comparison.change import LayerChange
from nnvitals.numeric import Floats
from nnvitals.report.pictures.chart import (
    Chart,
    Mark,
    Picture,
    axis_over,
    floats,
    from_zero,
    nothing,
    rounded,
)
from nnvitals.report.pictures.model import BOUNDS, alpha_axis, depth_axis, map_of
from nnvitals.report.pictures.palette import RAMP
from nnvitals.report.pictures.spectrum import EIGENVALUE, SHARE_ABOVE, signal_of, survival

_BINS = np.linspace(0, 1, 37)
_RANK = "rank, largest first"
_RANGE = 1e-6  # of an update's largest eigenvalue, below which the rest is not drawn


def distance_by_depth(layers: Sequence[LayerChange]) -> Chart:
    title, percent = "How far each layer moved", 100 * floats([one.distance for one in layers])
    missing = int(np.isnan(percent).sum())
    note = f"Left out: {missing:,} without a distance." if missing else ""
    if not (percent > 0).any():
        return nothing(title, note or "No layer has moved.")
    x = np.arange(1, len(layers) + 1)
    marks = [
        Mark("whiskers", x, 0 * percent, upper=percent),
        Mark("points", x, percent, layers=range(len(layers))),
    ]
    return Chart(title, depth_axis(len(layers)), from_zero("distance, %", percent), marks, note)


def alpha_shifts(layers: Sequence[LayerChange]) -> Chart:
    title = "Alpha before and after"
    before, after = floats(
        [(one.before.alpha, one.after.alpha) for one in layers] or [(None,) * 2]
    ).T
    if np.isnan(before + after).all():
        return nothing(title, "No layer has an alpha in both models.")
    x = np.arange(1, len(layers) + 1)
    marks = [
        *BOUNDS,
        Mark("whiskers", x, before, "grey", upper=after),
        Mark("points", x, before, "grey", "before", "ring", layers=range(len(layers))),
    ]
    for clear, look in [
        (False, ("blue", "after", "circle")),
        (True, ("red", "after, beyond the uncertainty", "square")),
    ]:
        if group := [i for i, one in enumerate(layers) if bool(one.significant) == clear]:
            marks.append(Mark("points", x[group], after[group], *look, layers=group))
    return Chart(title, depth_axis(len(layers)), alpha_axis(before, after), marks)


def distance_map(layers: Sequence[LayerChange]) -> Picture:
    percent = [100 * (layer.distance or 0) for layer in layers]
    moved = [value for value in percent if value] or [0]
    cuts = sorted({float(f"{cut:.2g}") for cut in np.quantile(moved, [0.25, 0.5, 0.75])})
    tones = RAMP[-len(cuts) - 1 :]
    spans = [f"{low:g} to {high:g}%" for low, high in zip([0, *cuts], cuts, strict=False)]
    legend = dict(zip(tones, [*spans, f"{cuts[-1]:g}% or more"], strict=True)) if any(moved) else {}

    def paint(group: list[int]) -> tuple[str, str, int]:
        value, position = statistics.median_low((percent[i], i) for i in group)
        if not value:
            return "pale" if layers[position].changed is False else "grey", "", position
        text = rounded(value) if value >= 100 else f"{value:.1f}" if value >= 0.1 else "<0.1"
        return tones[bisect(cuts, value)], text, position

    legend |= {"pale": "unchanged", "grey": "not measured"}
    names = [layer.name for layer in layers]
    return map_of("Distance by block and layer kind, %", names, paint, legend)


def overlaid(layer: LayerChange) -> list[Chart]:
    """Both spectra as densities and as tails, their ratio, and the spectrum of the update."""
    before, after = signal_of(layer.before), signal_of(layer.after)
    return [
        _densities(before, after),
        _tails(layer, before, after),
        _growth(before, after),
        _update(layer),
    ]


def _densities(before: Floats, after: Floats) -> Chart:
    title, both = "Spectra overlaid", [values for values in (before, after) if values.size]
    if not both:
        return nothing(title, "Neither layer has eigenvalues to draw.")
    low = min(values[values.size // 50] for values in both) / 1.01
    edges = low * (max(values[-1] for values in both) * 1.01 / low) ** _BINS
    old, new = (
        np.diff(values.searchsorted(edges)) / max(values.size, 1) / np.diff(edges)
        for values in (before, after)
    )
    y = axis_over("density", old, new, log=True)
    y = y._replace(low=y.low / 2)
    outline = np.repeat(edges, 2)[1:-1], np.repeat(new.clip(y.low / 2), 2)
    marks = [Mark("bars", edges, old, "grey", "before"), Mark("line", *outline, label="after")]
    return Chart(title, axis_over(EIGENVALUE, edges, log=True), y, marks)


def _tails(layer: LayerChange, before: Floats, after: Floats) -> Chart:
    sides = [
        (before, layer.before.alpha, "ink", "before", "dashed"),
        (after, layer.after.alpha, "blue", "after", ""),
    ]
    marks = []
    for values, alpha, tone, side, style in reversed(sides):
        x, share = survival(values)
        label = f"{side}, alpha = {alpha:.2f}" if alpha else side
        marks += [Mark("line", x[share <= 0.9], share[share <= 0.9], tone, label, style)]
    if not any(np.size(mark.x) > 1 for mark in marks):
        return nothing("Tails overlaid (CCDF)", "There are too few eigenvalues to draw.")
    x_axis = axis_over(EIGENVALUE, *(mark.x for mark in marks), log=True)
    y_axis = axis_over(SHARE_ABOVE, *(mark.y for mark in marks), log=True)
    return Chart("Tails overlaid (CCDF)", x_axis, y_axis, marks)


def _growth(before: Floats, after: Floats) -> Chart:
    title, count = "Change in each eigenvalue", min(before.size, after.size)
    if count < 2:
        return nothing(title, "There are too few eigenvalues to draw.")
    (old, share), (new, _) = survival(before[-count:]), survival(after[-count:])
    shown = share <= 0.75  # the smallest eigenvalues of a square matrix change at random
    rank, percent = (share * count)[shown], 100 * (new / old - 1)[shown]
    marks = [Mark("level", y=[0], tone="grey"), Mark("points", rank, percent)]
    return Chart(
        title, axis_over(_RANK, rank, log=True), axis_over("change, %", percent, [0]), marks
    )


def _update(layer: LayerChange) -> Chart:
    title, values = "Spectrum of the update", np.sort(layer.update_eigenvalues, axis=None)
    if not values.any():
        return nothing(title, f"Nothing to draw: {layer.cause or 'the layer is unchanged'}.")
    values = values[values > _RANGE * values[-1]]
    y, share = survival(values)
    rank = share * values.size
    hidden = layer.update_eigenvalues.size - values.size
    note = f"Left out: {hidden:,} below a millionth of the largest." if hidden else ""
    axes = axis_over(_RANK, rank, log=True), axis_over(EIGENVALUE, y, log=True)
    return Chart(title, *axes, [Mark("points", rank, y)], note)
