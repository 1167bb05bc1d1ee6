"""Hill's estimator on the upper half of the values, as TempBalance computes it."""

import numpy as np

from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.spectra.fits.result import PowerLawFit


def fit_hill(values: Floats) -> PowerLawFit:
    tail = values[min(values.size // 2, values.size - 2) :]
    logs = np.log(tail) - np.log(tail[0])
    if not logs.any():
        raise InputError("the upper half of the values are equal, so they have no Hill exponent.")
    rate = 1 / float(logs.mean())
    return PowerLawFit(
        method="hill",
        alpha=1 + rate,
        xmin=float(tail[0]),
        xmax=float(tail[-1]),
        tail_size=tail.size,
        sigma=rate / tail.size**0.5,
    )
