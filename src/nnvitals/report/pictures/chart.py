"""What a picture is made of. Tones are names in `palette.PALETTE`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nnvitals.numeric import Floats

_MARGIN = 0.04


class Axis(NamedTuple):
    label: str
    low: float
    high: float
    log: bool = False
    whole: bool = False  # ticks fall on whole numbers
    ticks: Mapping[float, str] | None = None  # in place of the usual ones


class Mark(NamedTuple):
    """One series. NaN leaves a gap, and whatever lies beyond the axes is cut off.

    "bars" takes the bins' edges as x. "whiskers" and "band" run from y to `upper`. "level" and
    "upright" are rules across the whole chart, at the one value in y or x.
    """

    kind: Literal["line", "points", "bars", "whiskers", "band", "level", "upright"]
    x: ArrayLike = ()
    y: ArrayLike = ()
    tone: str = "blue"
    label: str = ""  # in the legend
    style: str = ""  # "dashed", "dotted" or "faint" for a line; for points, a symbol
    upper: ArrayLike = ()
    layers: Sequence[int] = ()  # the position in the result of each point's layer, or the line's


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    note: str = ""  # what is left out, or why there is nothing to draw
    square: bool = False  # both axes have the same scale


class Cell(NamedTuple):
    row: int
    column: int
    tone: str
    text: str = ""
    layer: int | None = None  # position in the result


@dataclass(frozen=True)
class Grid:
    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    column_label: str
    cells: Sequence[Cell]
    legend: Mapping[str, str] = field(default_factory=dict)  # what each tone means
    note: str = ""
    row_label: str = ""  # given only where rows are numbered, so that some may go unlabelled
    background: str = ""  # the tone where there is no cell


Picture = Chart | Grid


def axis_over(label: str, *series: ArrayLike, log: bool = False, whole: bool = False) -> Axis:
    """An axis that holds every value it can show, with a margin."""
    values = np.concatenate([np.ravel(floats(one)) for one in (*series, ())])
    values = values[np.isfinite(values) & (values > 0 if log else True)]
    low, high = (float(values.min()), float(values.max())) if values.size else (1.0, 1.0)
    if log:
        margin = max(high**_MARGIN / low**_MARGIN, 1.02) if high > low else 2
        return Axis(label, low / margin, high * margin, log=True)
    margin = _MARGIN * (high - low) or abs(high) / 10 or 1
    margin = max(margin, 0.5) if whole else margin
    return Axis(label, low - margin, high + margin, whole=whole)


def from_zero(label: str, values: ArrayLike) -> Axis:
    return axis_over(label, values, [0])._replace(low=0)


def nothing(title: str, why: str) -> Chart:
    return Chart(title, Axis("", 0, 1), Axis("", 0, 1), [], why)


def rounded(value: float) -> str:
    """Three digits, with an exponent only for what is very large or small."""
    return f"{float(f'{value:.3g}'):,g}"


def floats(values: object) -> Floats:
    """None becomes NaN."""
    return np.asarray(values, dtype=np.float64)
