"""The trace-log condition: the top eigenvalues whose product is 1, once their mean is."""

from typing import NamedTuple

import numpy as np

from nnvitals.spectra.fitted import Fitted


class TraceLog(NamedTuple):
    detX_num: int
    detX_val: float
    ERG_gap: int


def trace_log(layer: Fitted) -> TraceLog:
    descending = layer.values[::-1]
    with np.errstate(divide="ignore", under="ignore"):
        below_one = np.cumsum(np.log(descending / descending.mean())) < 0
    count = int(below_one.argmax()) + 1 if below_one.any() else descending.size
    return TraceLog(count, float(descending[count - 1]), count - layer.fit.tail_size)
