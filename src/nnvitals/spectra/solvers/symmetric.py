"""The eigenvalues of one symmetric matrix, reduced in its own precision."""

from functools import partial

import numpy as np

from nnvitals.cores import in_order
from nnvitals.numeric import Floats
from nnvitals.spectra.solvers.lapack import Array, call

# From this size on, LAPACK's reduction waits on memory: it reads the whole matrix for each column.
TWO_STAGES_FROM = 2560
_BAND, _STRIP, _LAPACK_BLOCK = 48, 256, 16


def symmetric_eigenvalues(matrix: Array) -> Floats:
    """Return them in ascending order."""
    n, dtype = len(matrix), matrix.dtype
    scratch = matrix.copy().T
    # Rotations in float32 would add ten times the error of the reflections, so they get float64.
    if n < TWO_STAGES_FROM:
        diagonal, beside, scales = np.zeros((3, n), dtype)
        work = np.empty(n * _LAPACK_BLOCK, dtype)
        call("sytrd", "U", n, scratch, diagonal, beside, scales, work, work.size)
    else:
        diagonal, beside, work = np.zeros((3, n))
        call("sbtrd", "N", "L", n, _BAND, _to_band(scratch), diagonal, beside, np.eye(1), work)
    # The iteration stops at the rounding of the diagonal. A shift spares it digits that are noise.
    shift = 2.0**21 * float(np.abs(diagonal).mean()) if dtype == np.float32 else 0
    values = diagonal.astype(np.float64) + shift
    if call("sterf", n, values, beside.astype(np.float64)):
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
    return values - shift


def _to_band(a: Array) -> Array:
    """Reduce `a` by blocks of Householder reflections, and return its lower band, packed.

    Only strips of columns, each from its diagonal block down, are kept up to date.
    """
    n = len(a)
    for first in range(_BAND, n - 1, _BAND):
        v, t = _reflect(a[first:, first - _BAND : first])
        rest, x = a[first:, first:], v @ t
        starts = [0, *range(-first % _STRIP or _STRIP, len(rest), _STRIP)]
        strips = list(map(slice, starts, [*starts[1:], len(rest)]))

        # With Q = I - V T V^T and X = V T, Q^T A Q is A - V Z^T - Z V^T.
        z = np.zeros_like(x)
        for strip, part in zip(strips, in_order(partial(_times, rest, x), strips), strict=True):
            z[strip.start :] += part
        z -= v @ (x.T @ z / 2)
        left, right = np.concatenate([v, z], axis=1), np.concatenate([z, v], axis=1)
        list(in_order(partial(_subtract, rest, left, right), strips))

    band = np.zeros((_BAND + 1, n), order="F")
    for offset, row in enumerate(band):
        row[: n - offset] = a.diagonal(-offset)
    return band


def _reflect(panel: Array) -> tuple[Array, Array]:
    """Make the panel triangular in place, and return the V and T that do so."""
    rows, count = len(panel), min(panel.shape)
    t = np.zeros((count, count), panel.dtype, order="F")
    call("geqrt", rows, _BAND, count, panel, t, np.empty(_BAND**2, panel.dtype))
    v = panel[:, :count].copy()
    v[:count] = np.tril(v[:count], -1) + np.eye(count, dtype=panel.dtype)
    return v, np.triu(t)


def _times(a: Array, x: Array, strip: slice) -> Array:
    """What one strip, and its mirror image above the diagonal, add to A X."""
    part: Array = a[strip.start :, strip] @ x[strip]
    part[: strip.stop - strip.start] += a[strip.stop :, strip].T @ x[strip.stop :]
    return part


def _subtract(a: Array, left: Array, right: Array, strip: slice) -> None:
    target = a[strip.start :, strip]
    factors = left[strip.start :].T, right[strip].T
    call("gemm", "T", "N", *target.shape, left.shape[1], -1.0, *factors, 1.0, target)
