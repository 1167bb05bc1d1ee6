"""Eigenvalues with bounds on their errors, the smallest refined against the weights themselves.

Squaring W loses half the digits of its small singular values. Inverse iteration on the Gram matrix
still finds their directions, and the lengths of W along those are free of the squaring.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from nnvitals.numeric import Floats
from nnvitals.spectra.solvers.band import Band
from nnvitals.spectra.solvers.lapack import Array

TOLERANCE = 1e-3  # for the bound on the smallest eigenvalue
# Of the largest eigenvalue: float64 gives those above this to within the tolerance.
RESOLUTION = 1e-12
_REFINED, _SUBSPACE = 4, 32  # errors above the smallest eigenvalue
_MAX_SUBSPACE, _CORRECTIONS = 1 / 6, 6  # the first as a share of all the directions
_CACHED_ROWS = 64


def rounding_errors(values: Floats, dtype: Any) -> Floats:
    """They add at random, so this bound is measured, not proved: benchmarks/precision.py."""
    errors: Floats = 16 * float(np.finfo(dtype).eps) * (np.abs(values) + _usual(values))
    return errors


def bounded_eigenvalues(
    gram: Array, blocks: Callable[[], Iterable[Array]]
) -> tuple[Floats, Floats] | None:
    """Return ascending values and their errors, or None if the smallest are out of reach.

    `gram`, which is W^T W, is overwritten. `blocks` reads W in the same precision.
    """
    band = Band(gram)
    values = band.eigenvalues()
    errors = np.maximum(rounding_errors(values, band.dtype), TOLERANCE * RESOLUTION * values[-1])
    if errors[0] <= TOLERANCE * values[0]:
        return values, errors
    # Sums of equal terms round one way, and exceed the bound. In float64 there is room for that.
    error = max(errors[0], RESOLUTION * values[-1] / _REFINED)
    if not (refined := _refine(band, values, float(error), blocks)):
        return None
    smallest, left = refined
    values[: smallest.size], errors[: smallest.size] = smallest, left
    order = values.argsort()
    return (values[order], errors[order]) if values.min() >= 0 else None


def _usual(values: Floats) -> float:
    relative = values / values[-1]
    return float(values[-1]) * math.sqrt(relative @ relative / values.size)


def _refine(
    band: Band, values: Floats, error: float, blocks: Callable[[], Iterable[Array]]
) -> tuple[Floats, Floats] | None:
    wanted, size = values.searchsorted(values[0] + error * np.array([_REFINED, _SUBSPACE]))
    if size > _MAX_SUBSPACE * values.size or not (solve := band.inverse(values[0] - error)):
        return None
    # W times the basis cancels by as much as the smallest eigenvalue lies below the others.
    precision = band.dtype if values[0] > _SUBSPACE * error else np.dtype(np.float64)
    usual, eps = _usual(values), float(np.finfo(precision).eps)
    floor = (float(np.finfo(band.dtype).eps) / 4) ** 2 * usual
    svd_error = values.size * float(np.finfo(np.float64).eps) ** 2 * usual  # none could do better

    start = np.random.default_rng(0).standard_normal((values.size, size + 2))
    found = np.linalg.svd(solve(error * solve(error * start)), full_matrices=False)[0]
    basis = band.rotate(found[:, :size])
    for _ in range(_CORRECTIONS):
        ritz, vectors, residuals = _rayleigh_ritz(blocks(), basis.astype(precision), wanted)
        # Second-order perturbation theory says how far each value still lies above the true one.
        residuals = band.rotate(residuals, back=True)
        corrections = solve(residuals)
        excess = np.einsum("ij,ij->j", residuals, corrections)
        refined = (ritz - excess).clip(0)
        rounding = TOLERANCE / 100 * refined + eps * math.sqrt(usual) * np.sqrt(refined) + floor
        left = excess / 4 + rounding
        if (left <= TOLERANCE * refined + svd_error).all():
            return refined, left
        if floor > TOLERANCE * ritz[0] + svd_error:
            break
        vectors[:, :wanted] -= band.rotate(corrections)
        basis = np.linalg.qr(vectors)[0]
    return None


def _rayleigh_ritz(
    blocks: Iterable[Array], basis: Floats, wanted: int
) -> tuple[Floats, Floats, Floats]:
    """The best eigenvectors of W^T W in a subspace, and the first few values and residuals."""
    image = np.zeros(basis.shape)
    triangle: Any = np.empty((0, basis.shape[1]))  # has the singular values of W times the basis
    for (block,) in blocks:
        parts = (block[i : i + _CACHED_ROWS] for i in range(0, len(block), _CACHED_ROWS))
        lengths = np.concatenate(
            [rows.astype(basis.dtype, copy=False) @ basis for rows in parts], dtype=float
        )
        triangle = np.linalg.qr(np.concatenate([triangle, lengths]), mode="r")
        image += (lengths.astype(block.dtype).T @ block).T
    _, singular, rows = np.linalg.svd(triangle)
    values, mix = singular[::-1] ** 2, rows[::-1].T
    vectors, image = basis @ mix, image @ mix[:, :wanted]
    return values[:wanted], vectors, image - vectors @ (vectors.T @ image)
