"""How far a matrix A has moved in becoming B. docs/compare.md gives the formulas.

Both are tall, and arrive in blocks of rows. A kernel's slices count as the blocks of one
block-diagonal matrix, whose spectrum is the pooled one.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nnvitals.numeric import Floats
from nnvitals.spectra.gram import Arithmetic, GramSum
from nnvitals.spectra.leading import leading_vectors
from nnvitals.spectra.solvers.band import Band
from nnvitals.spectra.solvers.single import SAFE_SCALE
from nnvitals.spectra.solvers.smallest import rounding_errors

_TIE = 1e-5  # eigenvalues this close, in ratio, do not tell their vectors apart
_RESOLUTION = 1e-14  # of the largest eigenvalue of a Gram matrix
_TOLERANCE = 1e-3  # for the bound on the sum of the singular values in float32


class Side(NamedTuple):
    gram: Floats  # W^T W, for each slice
    by_slice: Floats  # its ascending eigenvalues
    vectors: Floats | None  # and all its eigenvectors, if they are at hand


class Change(NamedTuple):
    update: Floats | None  # the ascending eigenvalues of B - A; None if they need float64
    overlap_longer: float | None  # of the singular vectors along the longer side
    overlap_shorter: float | None


def linear_cka(before: Side, after: Side) -> float:
    """The cosine between the two Gram matrices."""
    a, b = (np.divide(one.gram, one.by_slice.max(), dtype=float).ravel() for one in (before, after))
    return min(float(a @ b) / math.sqrt((a @ a) * (b @ b)), 1.0)


def leading_count(wanted: int, *sides: Side) -> int:
    """How many leading directions can be compared: up to half, and not ending within a tie."""
    usable = np.ones(min(wanted, sides[0].by_slice.size // 2), bool)
    for side in sides:
        top = np.sort(side.by_slice, axis=None)[::-1][: usable.size + 1]
        usable &= top[:-1] - top[1:] > np.maximum(_TIE * top[:-1], 1e4 * _RESOLUTION * top[0])
    return int(np.flatnonzero(usable).max(initial=-1)) + 1


def leading_directions(side: Side, count: int) -> Floats:
    """Return the `count` leading right singular vectors, as columns within their slices.

    The columns that a slice does not fill are zero.
    """
    slices, columns = side.by_slice.shape
    vectors = np.zeros((slices, columns, count))
    leading = np.argsort(side.by_slice, axis=None)[::-1][:count]
    for i, own in enumerate(np.bincount(leading // columns)):
        if own and side.vectors is not None:
            vectors[i, :, :own] = side.vectors[i, :, -own:]
        elif own:
            top = float(side.by_slice[i, -1])
            gram = side.gram[i] / top
            vectors[i, :, :own] = leading_vectors(gram, side.by_slice[i, ::-1] / top, own).T
    return vectors


def change_between(
    before: Iterable[Floats], after: Iterable[Floats], old: Floats, new: Floats, single: bool
) -> Change:
    """Read both matrices together, given their leading directions. `single` blocks are float32."""
    count = old.shape[2]
    products = np.zeros((len(old), 2 * count, 2 * count))

    def differences() -> Iterator[Floats]:
        for a, b in zip(before, after, strict=True):
            # These are the left singular vectors, times their values.
            images = np.concatenate(
                [a @ old.astype(a.dtype), b @ new.astype(b.dtype)], 2, dtype=float
            )
            products[:] += images.swapaxes(1, 2) @ images
            yield b - a  # subtracting Gram matrices would lose a small update in their rounding

    update = GramSum(differences())
    values = _in_single(update) if single else _in_double(update)
    if not count:
        return Change(values, None, None)
    lengths = np.sqrt(products.diagonal(0, 1, 2))
    lengths[lengths == 0] = 1
    cosines = (products / lengths[:, :, None] / lengths[:, None, :])[:, :count, count:]
    overlaps = (float(np.square(c).sum()) / count for c in (cosines, old.swapaxes(1, 2) @ new))
    return Change(values, *(min(overlap, 1.0) for overlap in overlaps))


def has_full_rank(corner: Floats) -> bool:
    """Whether the rows in a corner of an update are independent, as float32 needs them to be."""
    with np.errstate(all="ignore"):
        sample = np.nan_to_num(corner / np.abs(corner).max())
    values = np.linalg.eigvalsh(sample @ sample.T)
    return bool(values[-1] and values[0] > 10 * rounding_errors(values, np.float32)[0])


def _in_double(update: GramSum) -> Floats:
    values = np.sort(Arithmetic().eigenvalues(update.gram), axis=None)
    values[values < _RESOLUTION * values[-1]] = 0
    return values


def _in_single(update: GramSum) -> Floats | None:
    if not 1 / SAFE_SCALE < update.longest[0] < SAFE_SCALE:
        return None
    values = Band(update.gram[0].astype(np.float32, copy=False)).eigenvalues().clip(0)
    # The effective rank goes by the singular values, where small eigenvalues count for much.
    blurred = np.sqrt(values + rounding_errors(values, np.float32)).sum()
    return values if blurred <= (1 + _TOLERANCE) * np.sqrt(values).sum() else None
