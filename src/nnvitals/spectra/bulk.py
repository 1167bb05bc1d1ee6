"""The Marchenko-Pastur bulk: the part of a spectrum that noise alone would explain."""

import math
from typing import NamedTuple

import numpy as np

from nnvitals.numeric import Floats
from nnvitals.spectra.wishart import largest_eigenvalue

_ONE_PERCENT = 2.326  # as a normal score


class Bulk(NamedTuple):
    mp_variance: float  # of the entries of the noise, on the scale of the eigenvalues
    mp_edge: float  # which the largest eigenvalue of such noise passes at most 1% of the time
    mp_spikes: int


def fit_bulk(values: Floats, longer_side: int, slices: int) -> Bulk:
    """Set aside the largest of the ascending eigenvalues, until the next one passes for noise."""
    kept = np.arange(1, values.size + 1)
    # Each spike takes one dimension from both sides of its slice.
    rows = longer_side - (values.size - kept) / slices
    variances = np.cumsum(values) / (kept * rows)
    # Every slice has its own chance to pass the edge, so more of them need a wider margin.
    score = math.sqrt(_ONE_PERCENT**2 + 2 * math.log(slices))
    edges = variances * largest_eigenvalue(rows, kept / slices).value_at(score)
    last = np.flatnonzero(values <= edges).max(initial=0)
    variance, edge = float(variances[last]), float(edges[last])
    if last < values.size // 2:
        # A spectrum that is wider than noise throughout has no bulk to find. Match the medians.
        ratio = min(values.size / slices / longer_side, 1)
        median = longer_side * (1 - ratio / 3 - ratio**2 / 72)  # the law's, to within 0.11%
        variance = float(values[(values.size - 1) // 2] + values[values.size // 2]) / 2 / median
        edge = variance * float(edges[-1] / variances[-1])
    return Bulk(variance, edge, int(np.count_nonzero(values > edge)))
