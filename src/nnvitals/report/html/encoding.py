"""Pictures as the JSON that assets/charts.js reads.

A series goes as its positions along the axes, from 0 to 1, in float32 and base64. That is a third
of the size of decimal text, far quicker to write, and holds at any scale.
"""

import math
from binascii import b2a_base64
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nnvitals.report.pictures.chart import Axis, Grid, Mark, Picture, floats
from nnvitals.terminal import plain

_FAR = 20  # lengths of an axis; a browser cannot draw to infinity


def encode(picture: Picture) -> dict[str, Any]:
    common = {"title": plain(picture.title), "note": plain(picture.note)}
    if isinstance(picture, Grid):
        return (
            vars(picture)
            | common
            | {
                "rows": list(map(plain, picture.rows)),
                "columns": list(map(plain, picture.columns)),
            }
        )
    with np.errstate(all="ignore"):  # what a log axis cannot show becomes a gap
        marks = [_mark(mark, picture.x, picture.y) for mark in picture.marks]
    return common | {
        "x": _axis(picture.x),
        "y": _axis(picture.y),
        "marks": marks,
        "square": picture.square,
    }


def _axis(axis: Axis) -> list[object]:
    ends = [
        float(np.nan_to_num(end)) if not math.isfinite(end) else float(end)
        for end in (axis.low, axis.high)
    ]
    ticks = [list(axis.ticks.items())] if axis.ticks else []
    return [axis.label, *ends, int(axis.log), int(axis.whole), *ticks]


def _mark(mark: Mark, x: Axis, y: Axis) -> list[object]:
    series = _positions(mark.x, x), _positions(mark.y, y), _positions(mark.upper, y)
    return [mark.kind, mark.tone, plain(mark.label), mark.style, *series, list(mark.layers)]


def _positions(series: ArrayLike, axis: Axis) -> str:
    if not len(series):  # type: ignore[arg-type]
        return ""
    values, low, high = floats(series), axis.low, axis.high
    if axis.log:
        values, low, high = np.log(values), np.log(low), np.log(high)
    positions = np.minimum(np.maximum((values - low) / (high - low), -_FAR), _FAR)
    return b2a_base64(positions.astype("<f4").tobytes(), newline=False).decode()
