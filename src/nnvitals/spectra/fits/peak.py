"""The maximum-likelihood fit, with the tail made to start near the peak of the log histogram."""

from dataclasses import replace

import numpy as np

from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.spectra.fits.mle import fit_mle
from nnvitals.spectra.fits.result import PowerLawFit

_BINS = 100
_BELOW, _ABOVE = 0.95, 1.5


def fit_peak(values: Floats) -> PowerLawFit:
    logs = np.log(values)
    width = (logs[-1] - logs[0]) / _BINS
    counts = np.bincount(np.minimum((logs - logs[0]) / width, _BINS - 1).astype(int))
    peak = np.exp(logs[0] + width * counts.argmax())
    first = values.searchsorted(_BELOW * peak)
    if logs[first] == logs[-1]:
        raise InputError("the commonest value is the largest, so no tail starts at the peak.")
    return replace(fit_mle(values[first:], max(_ABOVE * peak, values[first])), method="peak")
