"""A whole model: alpha against depth, and a map of block by layer kind."""

import statistics
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from nnvitals.analysis.comparison.change import LayerChange
from nnvitals.analysis.history.reading import Reading
from nnvitals.analysis.kinds import Place, place_of, short_labels
from nnvitals.analysis.layer import Layer
from nnvitals.report.pictures.chart import (
    Axis,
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
from nnvitals.report.pictures.palette import look_of
from nnvitals.spectra.verdict import LOWER, UPPER

ALPHA_LEGEND = {
    "red": "alpha below 2",
    "most": "2 to 3",
    "more": "3 to 4",
    "less": "4 to 5",
    "least": "5 to 6",
    "amber": "above 6",
    "grey": "random-like",
    "pale": "no alpha",
}
BOUNDS = [Mark("level", y=[bound], tone="muted", style="dashed") for bound in (LOWER, UPPER)]
_LINEAR_UP_TO = 10
_MOST_KINDS = 60
_Layer = TypeVar("_Layer", Layer, LayerChange)

# From the positions of the layers in one cell to its tone, its text and the layer it stands for.
Paint = Callable[[list[int]], tuple[str, str, int]]


def in_depth_order(layers: Sequence[_Layer]) -> list[_Layer]:
    """Names order the blocks, but embeddings come first, a decoder late, and heads last."""

    def stage(one: Layer | LayerChange) -> tuple[int, bool]:
        role = one.role if isinstance(one, Layer) else one.after.role
        return {"embedding": 0, "head": 2}.get(role, 1), "decoder" in one.name

    return sorted(layers, key=stage)


def alpha_by_depth(layers: Sequence[Layer]) -> Chart:
    title, groups = "Alpha against depth", defaultdict(list)
    for position, layer in enumerate(layers):
        if layer.alpha:
            groups[layer.verdict].append(position)
    if not groups:
        return nothing(title, "No layer has an alpha.")
    alpha, low, high = floats([(one.alpha, one.alpha_low, one.alpha_high) for one in layers]).T
    whiskers, points = [], []
    for verdict, group in sorted(groups.items(), key=lambda item: -len(item[1])):
        tone, symbol = look_of(verdict)
        x = np.add(group, 1)
        whiskers.append(Mark("whiskers", x, low[group], tone, upper=high[group]))
        points.append(Mark("points", x, alpha[group], tone, verdict, symbol, layers=group))
    missing = int(np.isnan(alpha).sum())
    note = f"Left out: {missing:,} without an alpha." if missing else ""
    y = alpha_axis(alpha, low, np.minimum(high, 1.5 * np.nanmax(alpha)))
    return Chart(title, depth_axis(len(layers)), y, [*BOUNDS, *whiskers, *points], note)


def rank_by_depth(layers: Sequence[Layer]) -> Chart:
    """For layers that have no alpha, such as an adapter's updates."""
    title, ranks = "Stable rank against depth", floats([layer.stable_rank for layer in layers])
    if np.isnan(ranks).all():
        return nothing(title, "No layer has a spectrum.")
    points = Mark("points", np.arange(1, ranks.size + 1), ranks, layers=range(ranks.size))
    return Chart(title, depth_axis(ranks.size), from_zero("stable rank", ranks), [points])


def depth_axis(count: int) -> Axis:
    margin = max(0.9, count / 100)
    return Axis("layer number", 1 - margin, count + margin, whole=True)


def alpha_axis(*alphas: ArrayLike) -> Axis:
    """It holds 2 and 6, and turns logarithmic where one large alpha would flatten the rest."""
    axis = axis_over("alpha", *alphas, [LOWER - 0.3, UPPER + 0.3])
    if axis.high <= _LINEAR_UP_TO:
        return axis._replace(whole=True)
    axis = axis_over("alpha (log scale)", *alphas, [LOWER - 0.3], log=True)
    ticks = [1, 2, 3, 4] * (axis.high < 100) + [2, 6, 10, 20, 50, 100, 1000, 10_000]
    return axis._replace(ticks={t: str(t) for t in sorted(ticks) if axis.low <= t <= axis.high})


def block_map(layers: Sequence[Layer]) -> Picture:
    def paint(group: list[int]) -> tuple[str, str, int]:
        tone, text, middle = paint_alpha([layers[position] for position in group])
        return tone, text, group[middle]

    names = [layer.name for layer in layers]
    return map_of("Alpha by block and layer kind", names, paint, ALPHA_LEGEND)


def paint_alpha(layers: Sequence[Layer | Reading]) -> tuple[str, str, int]:
    """The tone and text for the layer with the median alpha, and its position."""
    fitted = [(one.alpha, i) for i, one in enumerate(layers) if one.alpha]
    if not fitted:
        return "pale", "", 0
    alpha, position = statistics.median_low(fitted)
    if layers[position].verdict == "random-like":
        return "grey", "", position
    tone = list(ALPHA_LEGEND)[bisect([LOWER, 3, 4, 5, UPPER], alpha)]
    return tone, f"{alpha:.1f}" if alpha < 9.95 else f"{alpha:.0f}", position


def map_of(title: str, names: Sequence[str], paint: Paint, legend: Mapping[str, str]) -> Picture:
    groups: dict[Place, list[int]] = defaultdict(list)
    for position, place in enumerate(map(place_of, names)):
        if place.block:
            groups[place].append(position)
    # A numbered head, such as classifier.1, is a block that is like no other.
    repeats = Counter(place.kind for place in groups)
    alike = {place.block for place in groups if repeats[place.kind] > 1}
    groups = {place: group for place, group in groups.items() if place.block in alike}
    blocks, kinds = _numbered(p.block for p in groups), _numbered(p.kind for p in groups)
    if not groups or len(kinds) > _MOST_KINDS:
        return nothing(title, "The layers' names show no repeated blocks.")
    cells = [Cell(kinds[p.kind], blocks[p.block], *paint(group)) for p, group in groups.items()]
    outside = len(names) - sum(map(len, groups.values()))
    notes = [f"Left out: {outside:,} outside the repeated blocks."] if outside else []
    if any(len(group) > 1 for group in groups.values()):
        notes.append("Where several layers share a cell, it shows the median one.")
    columns = short_labels(list(blocks))
    return Grid(title, list(kinds), columns, "block", cells, used(legend, cells), " ".join(notes))


def used(legend: Mapping[str, str], cells: Sequence[Cell]) -> dict[str, str]:
    """Keep the whole scale, and of the greys those that occur."""
    absent = {"grey", "pale"} - {cell.tone for cell in cells}
    return {tone: meaning for tone, meaning in legend.items() if tone not in absent}


def _numbered(labels: Iterable[str]) -> dict[str, int]:
    return {label: position for position, label in enumerate(dict.fromkeys(labels))}
