"""Fitting the tail of a layer's spectrum, or saying why it has none."""

import numpy as np

from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.spectra.fits.mle import SMALL_SAMPLE_TAIL, fit_mle
from nnvitals.spectra.fits.result import PowerLawFit

# Relative rounding error of the entries. The coarsest is bfloat16's. The finest is a little above
# float32's, since float64 weights have often been through float32 arithmetic.
_COARSEST, _FINEST = 2.0**-8, 2.0**-22
_CLIFF = 100
_ROWS_COMPARED = 16


def fit_tail(values: Floats, slices: int) -> tuple[Floats, PowerLawFit]:
    """Return those of the ascending eigenvalues that can be fitted, and their fit.

    A degenerate spectrum raises InputError, worded as its cause.
    """
    if not values.any():
        raise InputError("zero matrix: every weight is 0")
    if values.size < SMALL_SAMPLE_TAIL:
        raise InputError(f"too small: a fit needs {SMALL_SAMPLE_TAIL} eigenvalues")
    signal = above_rounding(values)
    if signal.size < SMALL_SAMPLE_TAIL or signal.size <= slices:
        rank = "one" if signal.size <= slices else signal.size
        raise InputError(f"rank {rank}: the other eigenvalues are no more than rounding error")
    # An orthogonal matrix that has been rounded to bfloat16 spreads by up to about 3 errors.
    flat = signal[-1] / (1 + 4 * _COARSEST)
    if signal[0] >= flat:
        raise InputError("flat spectrum: equal eigenvalues, as in an identity or orthogonal matrix")
    fit = fit_mle(signal)
    if signal[signal.size // 2] >= flat or fit.xmax <= fit.xmin * (1 + _COARSEST):
        raise InputError("flat tail: the largest eigenvalues are equal")
    return signal, fit


def orthogonal_rows(rows: Floats) -> bool:
    """Whether rows are orthogonal and equally long, ten times more nearly than random ones."""
    if len(rows) < 2 or not rows[0].any():
        return False
    rows = rows[:_ROWS_COMPARED] / np.abs(rows[:_ROWS_COMPARED]).max()
    gram = rows @ rows.T
    error = np.abs(gram / gram.diagonal().mean() - np.eye(len(rows))).max()
    return bool(error < 0.1 / np.sqrt(rows.shape[1]))


def above_rounding(values: Floats) -> Floats:
    """Drop the eigenvalues that rounding a matrix of lower rank would explain.

    Rounding adds an error E with ||E||_F <= u ||W||_F, so by the Eckart-Young theorem the
    eigenvalues that it creates sum to at most u^2 of the total. Neither size nor dtype enters,
    so scaling or widening a matrix changes nothing.
    """
    sums = np.cumsum(values)
    coarse, fine = sums.searchsorted(sums[-1] * np.square([_COARSEST, _FINEST]), side="right")
    # Real eigenvalues can be as small as coarse rounding, but not so many of them below a cliff.
    cuts = np.arange(values.size // 4 + 1, coarse + 1)
    cliffs = cuts[values[cuts] > _CLIFF * values[cuts - 1]]
    return values[cliffs.max(initial=fine) :]
