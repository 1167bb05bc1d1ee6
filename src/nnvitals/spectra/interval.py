"""A 90% interval for alpha, from refitting replicas of the spectrum, xmin and all."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.spectra.fits.mle import SMALL_SAMPLE, SMALL_SAMPLE_TAIL
from nnvitals.spectra.fitted import Fitted
from nnvitals.spectra.replicas import replicate, resampling_share

_REPLICAS, _OUTSIDE = 59, 2  # the third of 59 values from either end leaves out 5%
_GRID = 48


def alpha_interval(layer: Fitted) -> tuple[float, float]:
    share = resampling_share(layer)
    alphas = np.sort(_refit(replicate(np.log(layer.signal), layer.longer_side, share, _REPLICAS)))
    alpha = layer.fit.alpha
    return min(float(alphas[_OUTSIDE]), alpha), max(float(alphas[-1 - _OUTSIDE]), alpha)


def _refit(logs: NDArray[np.float32]) -> NDArray[Any]:
    """The "mle" fit of every row at once, with tail sizes and KS points on a grid of ranks."""
    count, size = logs.shape
    tails, points, ranks, empirical = _grid(size)
    descending = logs[:, ::-1]
    thresholds = descending[:, tails - 1]
    sums = np.add.reduceat(descending, np.append(0, tails[:-1]), axis=1).cumsum(axis=1)
    log_sums = sums - thresholds * tails.astype(np.float32)
    rates = (tails - (size < SMALL_SAMPLE)).astype(np.float32) / np.maximum(log_sums, 1e-9)

    # One column for each KS point of each tail.
    gaps = thresholds.repeat(points, axis=1)
    gaps -= logs.take(size - ranks, axis=1)
    gaps *= rates.repeat(points, axis=1)
    with np.errstate(under="ignore"):
        np.exp(gaps, out=gaps)
    gaps -= empirical
    distances = np.maximum.reduceat(np.abs(gaps, out=gaps), points.cumsum() - points, axis=1)
    alphas: NDArray[Any] = 1 + rates[np.arange(count), distances.argmin(axis=1)]
    return alphas


@lru_cache(maxsize=32)
def _grid(size: int) -> tuple[NDArray[Any], ...]:
    """Return tail sizes, their counts of KS points, those points' ranks, and rank / tail size."""
    spaced = np.round(2 + (size - 2) * np.linspace(0, 1, _GRID) ** 2.2).astype(int)
    ranks = np.arange(1, size + 1) if size <= _GRID else np.array(sorted({1, *spaced}))
    tails = ranks[ranks >= (SMALL_SAMPLE_TAIL if size < SMALL_SAMPLE else 2)]
    tail, point = np.nonzero(ranks <= tails[:, None])
    return tails, np.bincount(tail), ranks[point], (ranks[point] / tails[tail]).astype(np.float32)
