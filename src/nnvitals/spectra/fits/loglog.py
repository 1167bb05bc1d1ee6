"""The classroom fit: a straight line through a log-log histogram."""

import numpy as np

from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.spectra.fits.result import PowerLawFit

_EDGES = 30


def log_histogram(values: Floats) -> tuple[Floats, Floats]:
    """log10 of the centre and the density of each bin that the ascending values fill."""
    # geomspace hits both ends exactly; logspace can round the extreme values out of the histogram.
    edges = np.geomspace(values[0], values[-1], _EDGES)
    widths = np.diff(edges)
    if (widths <= 0).any():
        raise InputError("the values differ only by rounding, so they cannot fill a histogram.")
    counts, _ = np.histogram(values, edges)
    filled = counts > 0
    log_density = np.log10(counts[filled] / values.size) - np.log10(widths[filled])
    return np.log10(edges[:-1] + widths / 2)[filled], log_density


def fit_loglog(values: Floats) -> PowerLawFit:
    log_centres, log_density = log_histogram(values)
    slope, intercept = np.polyfit(log_centres, log_density, 1)
    return PowerLawFit(
        method="loglog",
        alpha=-float(slope),
        xmin=float(values[0]),
        xmax=float(values[-1]),
        tail_size=values.size,
        intercept=float(intercept),
    )
