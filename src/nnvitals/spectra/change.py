"""How far a matrix A has moved in becoming B. docs/compare.md gives the formulas.

Both are tall, and arrive in blocks of rows. Everything follows from four products of the shorter
side. A kernel's slices count as the blocks of one block-diagonal matrix, whose spectrum is the
pooled one.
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


class Products:
    """A^T A, B^T B, A^T B and D^T D for each slice, where D = B - A."""

    def __init__(self, before: Iterable[Floats], after: Iterable[Floats]) -> None:
        self.before, self.after, self.update = GramSum(), GramSum(), GramSum()
        self.cross: Floats = np.zeros(1)
        for a, b in zip(before, after, strict=True):
            self.before.add(a)
            self.after.add(b)
            with np.errstate(all="ignore"):  # the two spectra name whatever went wrong
                # Subtracting the products instead would lose a small update in their rounding.
                self.update.add(b - a)
                self.cross = self.cross + a.swapaxes(1, 2) @ b


class Overlap(NamedTuple):
    longer: float  # of the singular vectors along the longer side
    shorter: float


def update_spectrum(products: Products) -> Floats:
    """The ascending eigenvalues of the update, with those lost in rounding set to 0."""
    values: Floats = np.sort(np.linalg.eigvalsh(products.update.gram), axis=None).astype(float)
    values[values < _RESOLUTION * values[-1]] = 0
    return values


def linear_cka(products: Products, before: Floats, after: Floats) -> float:
    """Given the eigenvalues of both matrices, whose norms are those of their Gram matrices."""
    a, b = float(before.max()), float(after.max())  # fourth powers must not overflow
    cross = np.linalg.norm(products.cross / (math.sqrt(a) * math.sqrt(b)))
    return min(float(cross**2 / (np.linalg.norm(before / a) * np.linalg.norm(after / b))), 1.0)


def leading_count(wanted: int, *spectra: Floats) -> int:
    """How many leading directions can be compared: up to half, and not ending within a tie."""
    usable = np.ones(min(wanted, spectra[0].size // 2), bool)
    for spectrum in spectra:
        top = np.sort(spectrum, axis=None)[::-1][: usable.size + 1]
        usable &= top[:-1] - top[1:] > np.maximum(_TIE * top[:-1], 1e4 * _RESOLUTION * top[0])
    return int(np.flatnonzero(usable).max(initial=-1)) + 1


def leading_overlap(products: Products, before: Floats, after: Floats, count: int) -> Overlap:
    """The mean squared cosine of the angles between the two spans of `count` singular vectors.

    `before` and `after` hold ascending eigenvalues, one row for each slice.
    """
    longer = shorter = 0.0
    shares = _counts_by_slice(before, count), _counts_by_slice(after, count)
    for i in np.flatnonzero(shares[0] * shares[1]):
        a, a_sizes = _leading(products.before.gram[i], before[i], shares[0][i])
        b, b_sizes = _leading(products.after.gram[i], after[i], shares[1][i])
        shorter += float(np.square(a @ b.T).sum())
        # A vector along the longer side is A v / s, so their products need no further reading.
        longer += float(np.square((a / a_sizes) @ products.cross[i] @ (b / b_sizes).T).sum())
    return Overlap(min(longer / count, 1.0), min(shorter / count, 1.0))


def _counts_by_slice(by_slice: Floats, count: int) -> Floats:
    least = np.sort(by_slice, axis=None)[-count]
    counts: Floats = np.count_nonzero(by_slice >= least, axis=1)
    return counts


def _leading(gram: Floats, ascending: Floats, count: int) -> tuple[Floats, Floats]:
    """Return singular vectors as rows, and their singular values as a column."""
    descending = ascending[::-1]
    vectors = leading_vectors(gram / descending[0], descending / descending[0], count)
    return vectors, np.sqrt(descending[:count, None])
