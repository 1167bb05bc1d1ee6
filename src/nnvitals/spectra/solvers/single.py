"""A large layer's spectrum in float32, which halves the cost, where no reported number suffers."""

import numpy as np

from nnvitals.cores import in_turn
from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.spectra.fits.mle import closest_tail_leads
from nnvitals.spectra.fits.result import PowerLawFit
from nnvitals.spectra.gram import Blocks, GramSum, Spectrum
from nnvitals.spectra.metrics import WEAK_EIGENVALUE
from nnvitals.spectra.solvers.lapack import call
from nnvitals.spectra.solvers.smallest import TOLERANCE, bounded_eigenvalues
from nnvitals.spectra.tail import fit_tail

SAFE_SCALE = 1e15  # squares of sums of squares must fit float32
_OUT_OF_REACH = 1e-10  # of the mean eigenvalue
_ALIGNED = 1e-4  # of a squared length: ten times the error of such sums
_USUAL = 16  # times less than the bound is the usual error


def single_spectrum(
    blocks: Blocks, factor: float = 1, summed: GramSum | None = None
) -> Spectrum | None:
    """Return the spectrum of one float32 matrix, or None if it needs float64.

    `blocks` may be called again. The eigenvalues will be reported times `factor`. `summed` is
    their sum, if the caller has it already, and may be overwritten.
    """
    summed = summed or GramSum(blocks())
    longest = summed.longest.astype(np.float64)
    if not 1 / SAFE_SCALE < longest[0] < SAFE_SCALE:  # NaN too
        return None
    if _looks_singular(summed) or _long_columns_align(summed.gram[0]):
        return None
    if not (found := bounded_eigenvalues(summed.gram[0].astype(np.float32, copy=False), blocks)):
        return None
    values, errors = found
    with in_turn():
        tail = _settled_tail(values * factor, errors * factor)
    return tail and Spectrum(values[None], longest, tail=tail)


def _looks_singular(summed: GramSum) -> bool:
    """A guess, from the shortest column, that saves a vain attempt. Either answer is safe."""
    lengths = summed.gram[0].diagonal()
    spare = (summed.rows - lengths.size + 1) / summed.rows
    return bool(lengths.min() * spare**2 < _OUT_OF_REACH * lengths.mean())


def _long_columns_align(gram: Floats) -> bool:
    """Constant columns round one way. If they are long, that could hide their dependence."""
    usual = np.sqrt(np.einsum("ij,ij->", gram, gram) / len(gram))  # the eigenvalues' RMS
    if (chosen := np.flatnonzero(gram.diagonal() > 2 * usual)).size < 2:
        return False
    inner = gram[np.ix_(chosen, chosen)].astype(np.float64)
    inner[np.diag_indices(chosen.size)] *= 1 - _ALIGNED
    return bool(call("potrf", "U", chosen.size, inner.T))


def _settled_tail(values: Floats, errors: Floats) -> tuple[Floats, PowerLawFit] | None:
    """Fit the tail, unless the errors could show in the fit or in any other metric."""
    if (np.abs(values - WEAK_EIGENVALUE) <= errors).any():
        return None
    # The interval reads the gaps between eigenvalues, and those of equal ones would be our errors.
    half = values.size // 2
    if np.mean(np.diff(values[half - 1 :]) < errors[half:] / _USUAL) > 0.01:
        return None
    try:
        signal, fit = fit_tail(values, 1)
    except InputError:
        return None
    # The fitted law moves by this much. If another xmin is nearly as good, it could take over.
    shift = (fit.alpha - 1) * errors[-fit.tail_size] / fit.xmin
    settled = shift <= TOLERANCE and closest_tail_leads(np.log(signal), shift / _USUAL)
    return (signal, fit) if settled else None
