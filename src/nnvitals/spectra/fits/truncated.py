"""A power law with an exponential cut-off: a density proportional to x^-alpha exp(-Lambda x)."""

import numpy as np

from nnvitals.numeric import Floats
from nnvitals.spectra.fits.bent import fit_bent
from nnvitals.spectra.fits.mle import SMALL_SAMPLE_TAIL
from nnvitals.spectra.fits.result import PowerLawFit

_CANDIDATES = 24
_FAR = 100  # e-folds beyond the largest value, where a cut-off has long since ended the density


def fit_truncated(values: Floats) -> PowerLawFit:
    """Of some tails from all the values down to the top tenth, keep the closest by KS distance."""
    logs, n = np.log(values), values.size
    sizes = np.geomspace(n, min(n, max(n // 10, SMALL_SAMPLE_TAIL)), _CANDIDATES).round()
    starts = sorted(set(logs.searchsorted(logs[n - sizes.astype(int)])))
    fits = [_fit_tail(values[start:]) for start in starts if logs[start] < logs[-1]]
    return min(fits, key=lambda fit: fit.D or 0)


def _fit_tail(tail: Floats) -> PowerLawFit:
    u = np.log(tail) - np.log(tail[0])

    def beyond_xmin(logs: Floats) -> Floats:
        """(x - xmin) / xmax, which cannot overflow."""
        with np.errstate(under="ignore"):
            excess: Floats = np.exp(np.minimum(logs - u[-1], _FAR)) * -np.expm1(-logs)
        return excess

    # With alpha below 1 the law would turn into a bump, and fit the bulk instead of the tail.
    law = fit_bent(u, beyond_xmin, least_rate=0)
    return PowerLawFit(
        method="truncated",
        alpha=1 + law.rate,
        xmin=float(tail[0]),
        xmax=float(tail[-1]),
        tail_size=tail.size,
        D=float(np.abs(law.cdf - np.arange(tail.size) / tail.size).max()),
        Lambda=law.bend / float(tail[-1]),
    )
