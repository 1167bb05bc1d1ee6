"""One symmetric matrix, reduced to a band in its own precision."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nnvitals.cores import in_order
from nnvitals.numeric import Floats
from nnvitals.spectra.solvers.lapack import Array, call

# From this size on, LAPACK's reduction waits on memory: it reads the whole matrix for each column.
TWO_STAGES_FROM = 2560
_BAND, _STRIP, _LAPACK_BLOCK = 48, 256, 16
_REFLECTOR_WORK = 65 * 64  # what LAPACK sets aside for applying a block of reflections


class Band:
    """B = Q^T A Q, for a symmetric A, which is overwritten to hold Q."""

    def __init__(self, matrix: Array) -> None:
        n = len(matrix)
        self.dtype, self._q = matrix.dtype, matrix.T
        self._scales = np.zeros(n, self.dtype)
        if n < TWO_STAGES_FROM:
            diagonals, work = np.zeros((2, n), self.dtype), np.empty(n * _LAPACK_BLOCK, self.dtype)
            call("sytrd", "U", n, self._q, *diagonals, self._scales, work, work.size)
        else:
            diagonals = _to_band(self._q, self._scales)
        # Rotations in float32 would add ten times the error of the reflections.
        self._diagonals = np.array(diagonals, np.float64, order="F")
        self._width = len(diagonals) - 1

    def eigenvalues(self) -> Floats:
        """Return them in ascending order."""
        n, (diagonal, beside) = len(self._q), self._diagonals[:2].copy()
        if self._width > 1:
            band = self._diagonals.copy("F")
            call("sbtrd", "N", "L", n, self._width, band, diagonal, beside, np.eye(1), np.empty(n))
        # The iteration stops at the rounding of the diagonal. A shift spares it digits of noise.
        shift = 2.0**23 * float(np.abs(diagonal).mean()) if self.dtype == np.float32 else 0
        values: Floats = diagonal + shift
        if call("sterf", n, values, beside):
            raise np.linalg.LinAlgError("the eigenvalues did not converge")
        return values - shift

    def inverse(self, shift: float) -> Callable[[Floats], Floats] | None:
        """Multiplies columns by (B - shift I)^-1. None unless that is positive definite."""
        n, factor = len(self._q), self._diagonals.copy("F")
        factor[0] -= shift

        def solve(columns: Floats) -> Floats:
            solved = np.array(columns, np.float64, order="F")
            call("pbtrs", "L", n, self._width, solved.shape[1], factor, solved)
            return solved

        return None if call("pbtrf", "L", n, self._width, factor) else solve

    def rotate(self, columns: Floats, back: bool = False) -> Floats:
        """Multiply by Q, which takes B's eigenvectors to A's, or by its transpose."""
        result = np.array(columns, self.dtype, order="F")
        (n, count), way = result.shape, "T" if back else "N"
        work = np.empty(count * _LAPACK_BLOCK + _REFLECTOR_WORK, self.dtype)
        if self._width == 1:
            call("ormtr", "L", "U", way, n, count, self._q, self._scales, result, work, work.size)
        else:
            q, rest = self._q[_BAND:], result[_BAND:]
            call("ormqr", "L", way, *rest.shape, len(q), q, self._scales, rest, work, work.size)
        return result.astype(np.float64, copy=False)


def _to_band(a: Array, scales: Array) -> Array:
    """Return the diagonals of the lower band. The reflections stay below it, as in LAPACK's QR.

    Only strips of columns, each from its diagonal block down, are kept up to date.
    """
    n = len(a)
    for first in range(_BAND, n - 1, _BAND):
        v, t = _reflect(a[first:, first - _BAND : first])
        scales[first - _BAND :][: len(t)] = t.diagonal()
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

    band = np.zeros((_BAND + 1, n))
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
