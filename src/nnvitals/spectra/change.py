"""How far a matrix A has moved in becoming B. docs/compare.md gives the formulas.

Both are tall, and arrive in blocks of rows. A kernel's slices count as the blocks of one
block-diagonal matrix, whose spectrum is the pooled one.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nnvitals.numeric import Floats
from nnvitals.spectra.gram import GramSum
from nnvitals.spectra.leading import leading_vectors

_TIE = 1e-5  # eigenvalues this close, in ratio, do not tell their vectors apart
_RESOLUTION = 1e-14  # of the largest eigenvalue of a Gram matrix


class Side(NamedTuple):
    gram: Floats  # W^T W, for each slice
    by_slice: Floats  # its ascending eigenvalues


class Change(NamedTuple):
    size: float  # the Frobenius norm of A
    update: Floats  # the ascending eigenvalues of B - A
    overlap_longer: float | None  # of the singular vectors along the longer side
    overlap_shorter: float | None


def linear_cka(before: Side, after: Side) -> float:
    """The cosine between the two Gram matrices."""
    a, b = (
        np.divide(side.gram, side.by_slice.max(), dtype=float).ravel() for side in (before, after)
    )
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
        if own:
            top = side.by_slice[i, -1]
            gram = np.divide(side.gram[i], top, dtype=float)
            vectors[i, :, :own] = leading_vectors(gram, side.by_slice[i, ::-1] / top, own).T
    return vectors


def change_between(
    before: Iterable[Floats], after: Iterable[Floats], old: Floats, new: Floats
) -> Change:
    """Read both matrices together, given the leading directions of each."""
    count = old.shape[2]
    update, squared_size, products = GramSum(), 0.0, np.zeros((len(old), 2 * count, 2 * count))
    for a, b in zip(before, after, strict=True):
        update.add(b - a)  # subtracting Gram matrices would lose a small update in their rounding
        squared_size += float(np.einsum("sij,sij->", a, a))
        images = np.concatenate([a @ old, b @ new], axis=2)  # left vectors, times their values
        products += images.swapaxes(1, 2) @ images

    values: Floats = np.sort(np.linalg.eigvalsh(update.gram), axis=None).astype(float)
    values[values < _RESOLUTION * values[-1]] = 0
    if not count:
        return Change(math.sqrt(squared_size), values, None, None)
    lengths = np.sqrt(products.diagonal(0, 1, 2))
    lengths[lengths == 0] = 1
    cosines = (products / lengths[:, :, None] / lengths[:, None, :])[:, :count, count:]
    longer, shorter = (
        min(float(np.square(c).sum()) / count, 1.0) for c in (cosines, old.swapaxes(1, 2) @ new)
    )
    return Change(math.sqrt(squared_size), values, longer, shorter)
