"""FARMS: the Hill exponent of square windows, so that layers of any shape can be compared."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnvitals.numeric import Floats
from nnvitals.spectra.fits.hill import fit_hill
from nnvitals.spectra.fitted import Fitted
from nnvitals.spectra.tail import above_rounding

_MOST_WINDOWS = 10


class Farms(NamedTuple):
    alpha_farms: float


def farms(layer: Fitted) -> Farms:
    if layer.longer_side == layer.by_slice.shape[1]:
        return Farms(fit_hill(layer.signal).alpha)
    pooled = [np.linalg.eigvalsh(window.swapaxes(1, 2) @ window) for window in _windows(layer)]
    return Farms(fit_hill(above_rounding(np.sort(np.abs(pooled), axis=None))).alpha)


def _windows(layer: Fitted) -> Iterator[Floats]:
    """Evenly spaced from the first row to the last, and as few as cover them all."""
    rows, side = layer.longer_side, layer.by_slice.shape[1]
    count = min(math.ceil(rows / side), _MOST_WINDOWS)
    starts = [i * (rows - side) // (count - 1) for i in range(count)]
    previous, offset = np.empty((len(layer.by_slice), 0, side)), 0
    for block in layer.blocks():
        # No block but the last is shorter than a window, so a window spans two at most.
        while starts and starts[0] + side <= offset + block.shape[1]:
            start = starts.pop(0) - offset
            if start >= 0:
                yield block[:, start : start + side]
            else:
                yield np.concatenate([previous[:, start:], block[:, : start + side]], axis=1)
        previous, offset = block, offset + block.shape[1]
