"""Spectra that another draw of the same layer might have had.

Eigenvalues are not independent. Each normally moves by about sqrt(2 / N) of itself from one draw
to the next, and resampling them overstates the spread of alpha up to tenfold. Some spectra do move
as independent values would, and show signs of it. benchmarks/calibration.py checks the constants.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.numeric import Floats
from nnvitals.spectra.fitted import Fitted

_JITTER = 0.55  # of sqrt(2 / N): the measured eigenvalues already hold one such error
_MAX_RESAMPLING = 1.2  # a resample never passes the largest value, and a new draw may
_TOP, _LEAST_TOP = 24, 4


def resampling_share(layer: Fitted) -> float:
    """How far the eigenvalues move as independent draws would: 0 not at all, 1 just as much."""
    upper_half = layer.by_slice[:, ::-1][:, : layer.signal.size // len(layer.by_slice) // 2]
    upper_half = upper_half[upper_half.all(axis=1)]
    if upper_half.shape[1] < _LEAST_TOP or not upper_half.size:
        return 0
    logs = np.log(upper_half / upper_half[:, :1])
    gaps = logs[:, :-1] - logs[:, 1:] + 1e-12

    # Eigenvalues repel each other, which makes this 1/6. For independent values it is 1/3.
    contrast = np.mean(np.square(np.diff(gaps) / (gaps[:, :-1] + gaps[:, 1:])))
    margin = 0.3 / math.sqrt(gaps.size)
    independent = _ramp(contrast, 0.2 + margin, 0.24 + margin)

    # A rough top is most often structure that every run would learn. It is taken for chance only
    # where a single row or column makes the largest eigenvalue, as one huge weight does.
    mean = layer.values.mean()
    single = (layer.longest.mean() - mean) / max(layer.by_slice[:, -1].mean() - mean, mean * 1e-9)
    chance = _ramp(single, 0.45, 0.65)
    if chance:
        chance *= _ramp(_roughness(logs, gaps), 0.025, 0.05)
    return _MAX_RESAMPLING * max(independent, chance)


def replicate(logs: Floats, longer_side: int, share: float, count: int) -> NDArray[np.float32]:
    """Return `count` rows like the ascending `logs`. The same input gives the same rows."""
    normals, picks = _draws(count, logs.size)
    centred = (logs - logs[-1]).astype(np.float32)
    rows = normals * np.float32(_JITTER * math.sqrt(2 / longer_side))
    rows += centred * np.float32(1 - share)
    if share:
        rows += (centred * np.float32(share)).take(picks)
    rows.sort(axis=1)
    return rows


def _ramp(value: float, start: float, end: float) -> float:
    return min(max(float(value - start) / (end - start), 0), 1)


def _roughness(logs: Floats, gaps: Floats) -> float:
    count = min(max(logs.shape[1] * 3 // 5, _LEAST_TOP), _TOP)
    # Under a power law, rank times gap is constant: 1 / (alpha - 1).
    scale = np.mean(np.arange(1, count) * gaps[:, : count - 1], axis=1, keepdims=True)
    return float(np.mean(np.square(logs[:, :count] @ _residuals(count) / scale)))


@lru_cache
def _residuals(count: int) -> Floats:
    """Maps logs to their weighted residuals from a parabola in the log of their rank."""
    ranks = np.arange(1, count + 1)
    weights = np.sqrt(ranks)[:, None]
    basis = np.linalg.qr(np.vander(np.log(ranks - 0.5), 3) * weights)[0]
    mapping: Floats = weights * (np.eye(count) - basis @ basis.T)
    return mapping


@lru_cache(maxsize=8)
def _draws(count: int, size: int) -> tuple[NDArray[np.float32], NDArray[Any]]:
    rng = np.random.default_rng(0)
    normals = rng.standard_normal((count, size), dtype=np.float32)
    return normals, np.sort(rng.integers(size, size=(count, size), dtype=np.int32), axis=1)
