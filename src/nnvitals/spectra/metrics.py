"""WeightWatcher's default metrics, under its names. docs/metrics.md gives the formulas."""

import math
from typing import Any

import numpy as np

from nnvitals.numeric import Floats
from nnvitals.spectra.fits.result import PowerLawFit

WEAK_EIGENVALUE = 1e-6
_ENTROPY_GUARD = 1e-10


def spectrum_metrics(by_slice: Floats, longer_side: int) -> dict[str, Any]:
    """Norms and ranks of eigenvalues given as one row for each slice; undefined ones are absent."""
    total, largest = float(by_slice.sum()), float(by_slice.max())
    singular = np.sqrt(by_slice)
    tolerance = singular.max(axis=1, keepdims=True) * longer_side * np.finfo(float).eps
    rank = int(np.count_nonzero(singular > tolerance.max()))
    metrics = {
        "norm": total,
        "lambda_max": largest,
        "spectral_norm": largest,
        "sv_max": float(singular.max()),
        "sv_min": float(singular.min()),
        "matrix_rank": rank,
        "rank_loss": int(np.count_nonzero(singular <= tolerance)),
        "weak_rank_loss": int(np.count_nonzero(by_slice < WEAK_EIGENVALUE)),
    }
    if largest > 0:
        metrics["log_norm"] = math.log10(total)
        metrics["log_spectral_norm"] = math.log10(largest)
        metrics["stable_rank"] = total / largest
        metrics["effective_rank"] = effective_rank(by_slice)
    if rank > 1:
        shares = by_slice / total + _ENTROPY_GUARD
        metrics["entropy"] = -float((shares * np.log(shares)).sum()) / math.log(rank)
    return metrics


def effective_rank(eigenvalues: Floats) -> float:
    """The exponential of the entropy of the singular values, as shares of their sum."""
    singular = np.sqrt(eigenvalues[eigenvalues > 0])
    shares = singular / singular.sum()
    return math.exp(-float(shares @ np.log(shares)))


def fit_metrics(values: Floats, fit: PowerLawFit) -> dict[str, Any]:
    """The fit itself, and the metrics that combine alpha with the scale of the spectrum."""
    weighted = fit.alpha * math.log10(fit.xmax)
    # Factoring out the largest term keeps sum(lambda^alpha) from overflowing.
    with np.errstate(under="ignore"):
        relative_sum = float(((values / fit.xmax) ** fit.alpha).sum())
    return {
        "alpha": fit.alpha,
        "xmin": fit.xmin,
        "xmax": fit.xmax,
        "D": fit.D,
        "sigma": fit.sigma,
        "num_pl_spikes": fit.tail_size,
        "alpha_weighted": weighted,
        "log_alpha_norm": weighted + math.log10(relative_sum),
        "warning": "over-trained" if fit.alpha < 2 else "under-trained" if fit.alpha > 6 else "",
    }
