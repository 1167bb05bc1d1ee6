"""A large layer's spectrum in float32, which halves the cost, where no reported number suffers."""

import math
from collections.abc import Iterable

import numpy as np

from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.spectra.fits.mle import closest_tail_leads
from nnvitals.spectra.fits.result import PowerLawFit
from nnvitals.spectra.gram import Blocks, GramSum, Spectrum
from nnvitals.spectra.metrics import WEAK_EIGENVALUE
from nnvitals.spectra.solvers.lapack import Array, call
from nnvitals.spectra.solvers.symmetric import symmetric_eigenvalues
from nnvitals.spectra.tail import fit_tail

# Rounding errors add at random, so this bound is measured, not proved: benchmarks/precision.py.
# An eigenvalue is off by at most this share of itself plus the root mean square of all of them.
ROUNDING = 32 * 2.0**-24
_USUAL = 16  # times less than the bound is the usual error
_LEAST_ERROR = 1e-15  # of that root mean square, for a refined eigenvalue
_TOLERANCE = 1e-3  # for the bound on alpha, and on the smallest eigenvalue
SAFE_SCALE = 1e15  # squares of sums of squares must fit float32
_REFINED, _SUBSPACE = 4, 32  # errors above the smallest eigenvalue
_MAX_SUBSPACE, _CORRECTIONS = 128, 4
_CACHED_ROWS = 128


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
    gram = summed.gram[0].astype(np.float32, copy=False)
    values = symmetric_eigenvalues(gram)
    usual = math.sqrt(np.mean(values * values))
    errors = ROUNDING * (np.abs(values) + usual)
    if errors[0] > _TOLERANCE * values[0]:
        refined, left = _refine_smallest(gram, values, float(errors[0]), blocks)
        values[: refined.size], errors[: refined.size] = refined, left + _LEAST_ERROR * usual
        values.sort()
    tail = _settled_tail(values * factor, errors * factor)
    return tail and Spectrum(values[None], longest, tail=tail)


def _settled_tail(values: Floats, errors: Floats) -> tuple[Floats, PowerLawFit] | None:
    """Fit the tail, unless the errors could show in the fit or in any other metric."""
    if not errors[0] <= _TOLERANCE * values[0]:
        return None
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
    settled = shift <= _TOLERANCE and closest_tail_leads(np.log(signal), shift / _USUAL)
    return (signal, fit) if settled else None


def _refine_smallest(
    gram: Array, values: Floats, error: float, blocks: Blocks
) -> tuple[Floats, Floats]:
    """Return better values for the smallest eigenvalues, and their errors. Overwrites `gram`.

    Inverse iteration on the Gram matrix finds their directions. The lengths of W along those
    are free of the squaring that lost the digits.
    """
    n = len(gram)
    wanted, size = values.searchsorted(values[0] + error * np.array([_REFINED, _SUBSPACE]))
    gram[np.diag_indices(n)] -= values[0] - error
    if size > _MAX_SUBSPACE or call("potrf", "L", n, gram.T):
        return np.empty(0), np.empty(0)

    def solve(columns: Array) -> Array:
        solved = np.array(columns, np.float32, order="F")
        call("potrs", "L", n, solved.shape[1], gram.T, solved)
        return solved

    basis = np.random.default_rng(0).standard_normal((n, size + 2))
    basis = np.linalg.qr(solve(error * solve(error * basis)).astype(np.float64))[0]
    for _ in range(_CORRECTIONS):
        ritz, vectors, residuals = _rayleigh_ritz(blocks(), basis)
        # Second-order perturbation theory says how far each value still lies above the true one.
        corrections = solve(residuals)
        excess = np.einsum("ij,ij->j", residuals, corrections)[:wanted]
        if excess[0] <= 2 * _TOLERANCE * ritz[0]:
            break
        basis = np.linalg.qr(vectors - corrections)[0]
    return ritz[:wanted] - excess, excess / 4


def _rayleigh_ritz(blocks: Iterable[Array], basis: Floats) -> tuple[Floats, Floats, Floats]:
    """The best eigenvalues and vectors of W^T W within a subspace, and their residuals."""
    image = np.zeros(basis.shape)
    for (block,) in blocks:
        for start in range(0, len(block), _CACHED_ROWS):
            rows = block[start : start + _CACHED_ROWS].astype(np.float64)
            image += rows.T @ (rows @ basis)
    values, mix = np.linalg.eigh(basis.T @ image)
    vectors = basis @ mix
    return values, vectors, image @ mix - vectors * values
