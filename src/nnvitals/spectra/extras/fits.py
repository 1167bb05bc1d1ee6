"""The other fits of a layer's tail, and the goodness of the default one."""

from typing import NamedTuple

from nnvitals.spectra.fits.clipped import fit_clipped
from nnvitals.spectra.fits.goodness import eigenvalue_ranks, goodness_of_fit
from nnvitals.spectra.fits.hill import fit_hill
from nnvitals.spectra.fits.peak import fit_peak
from nnvitals.spectra.fits.result import Goodness
from nnvitals.spectra.fits.truncated import fit_truncated
from nnvitals.spectra.fitted import Fitted
from nnvitals.spectra.replicas import resampling_share


class Hill(NamedTuple):
    alpha_hill: float


class Peak(NamedTuple):
    alpha_peak: float
    xmin_peak: float


class Truncated(NamedTuple):
    alpha_truncated: float
    xmin_truncated: float
    Lambda_truncated: float | None


class Clipped(NamedTuple):
    alpha_clipped: float
    num_clipped: int | None


def hill(layer: Fitted) -> Hill:
    return Hill(fit_hill(layer.signal).alpha)


def peak(layer: Fitted) -> Peak:
    fit = fit_peak(layer.signal)
    return Peak(fit.alpha, fit.xmin)


def truncated(layer: Fitted) -> Truncated:
    fit = fit_truncated(layer.signal)
    return Truncated(fit.alpha, fit.xmin, fit.Lambda)


def clipped(layer: Fitted) -> Clipped:
    fit = fit_clipped(layer.signal)
    return Clipped(fit.alpha, fit.clipped)


def goodness(layer: Fitted) -> Goodness:
    independence = min(resampling_share(layer), 1)
    ranks = eigenvalue_ranks(layer.signal.size, len(layer.by_slice), independence)
    return goodness_of_fit(layer.signal, layer.fit, ranks)
