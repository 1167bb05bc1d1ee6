"""The maximum-likelihood fit without the few largest values, if those have inflated alpha."""

from dataclasses import replace

import numpy as np

from nnvitals.numeric import Floats
from nnvitals.spectra.fits.mle import SMALL_SAMPLE_TAIL, fit_mle
from nnvitals.spectra.fits.result import PowerLawFit

_MOST_CLIPPED = 9
_LEAST_DROP = 1


def fit_clipped(values: Floats) -> PowerLawFit:
    whole = fit_mle(values)
    for count in range(1, _MOST_CLIPPED + 1):
        rest = values[:-count]
        if rest.size < max(count, SMALL_SAMPLE_TAIL) or np.log(rest[0]) == np.log(rest[-1]):
            break
        fit = fit_mle(rest)
        if fit.alpha <= 2:  # the fit has slid into the bulk
            break
        if fit.alpha < whole.alpha - _LEAST_DROP:
            return replace(fit, method="clipped", clipped=count)
    return replace(whole, method="clipped", clipped=0)
