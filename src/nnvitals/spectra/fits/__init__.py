"""Ways to fit a power law. A new method is one module and one line in `METHODS`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from nnvitals.errors import InputError
from nnvitals.numeric import Floats, real_array
from nnvitals.spectra.fits.clipped import fit_clipped
from nnvitals.spectra.fits.goodness import goodness_of_fit, independent_ranks
from nnvitals.spectra.fits.hill import fit_hill
from nnvitals.spectra.fits.loglog import fit_loglog
from nnvitals.spectra.fits.mle import fit_mle
from nnvitals.spectra.fits.peak import fit_peak
from nnvitals.spectra.fits.result import PowerLawFit
from nnvitals.spectra.fits.truncated import fit_truncated

# Each takes positive, ascending values that are not all equal.
METHODS: dict[str, Callable[[Floats], PowerLawFit]] = {
    "mle": fit_mle,
    "loglog": fit_loglog,
    "hill": fit_hill,
    "peak": fit_peak,
    "truncated": fit_truncated,
    "clipped": fit_clipped,
}


def fit_power_law(values: ArrayLike, method: str = "mle", *, goodness: bool = False) -> PowerLawFit:
    """Fit a density proportional to x^-alpha to `values`. Zeros are left out.

    "mle" fits the tail by maximum likelihood, and starts it where the Kolmogorov-Smirnov
    distance is least. "loglog" fits a line to a log-log histogram of all the values. "hill" fits
    the upper half; "peak" starts the tail at the commonest value; "truncated" adds an exponential
    cut-off; "clipped" leaves out up to nine of the largest values.

    `goodness=True` also tests the "mle" fit, taking the values for independent draws. That costs
    200 fits.

    >>> pareto = np.random.default_rng(0).uniform(size=10_000) ** -0.5  # alpha is 3
    >>> round(fit_power_law(pareto).alpha, 1)
    3.0
    """
    if method not in list(METHODS):
        raise InputError(f"unknown method {method!r}. Choose from: {', '.join(METHODS)}.")
    if goodness and method != "mle":
        raise InputError(f"goodness tests the 'mle' fit, not {method!r}. Leave out the method.")
    magnitudes = "Pass magnitudes, such as abs(values)."
    sample = real_array(values, "values", remedy=magnitudes)
    if sample.squeeze().ndim > 1:
        raise InputError(
            f"values must be a flat sample; got shape {sample.shape}. "
            "Use analyze(W) to fit the spectrum of a matrix, or ravel() to fit its entries."
        )
    sample = np.sort(sample, axis=None)
    # An eigenvalue solver returns a true zero as a tiny number of either sign.
    if sample.size and sample[0] < -sample.size * np.finfo(float).eps * sample[-1]:
        raise InputError(f"values must not be negative; the least is {sample[0]:g}. {magnitudes}")
    sample = sample[sample > 0]
    if sample.size < 2 or np.log(sample[0]) == np.log(sample[-1]):
        raise InputError("a power law needs at least two different positive values.")
    fit = METHODS[method](sample)
    if goodness:
        return replace(fit, goodness=goodness_of_fit(sample, fit, independent_ranks(sample.size)))
    return fit
