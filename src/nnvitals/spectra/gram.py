"""The eigenvalues of W^T W, from a tall matrix W that arrives in blocks of rows."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from nnvitals.errors import InputError
from nnvitals.numeric import Floats

# Each block has shape (slices, rows, columns): a convolution is a stack of matrices.
Blocks = Callable[[], Iterable[Floats]]

# Gram eigenvalues are off by up to 1e-15 of the largest. Below this ratio the smallest singular
# value would be off by 0.05% or more, and the rank unsure, so those matrices go to an SVD.
_GRAM_RESOLUTION = 1e-12
# Singular values whose squares, and sums of squares, fit float64 with all their digits.
_SMALLEST, _LARGEST = 1e-125, 1e150


class Spectrum(NamedTuple):
    by_slice: Floats  # ascending eigenvalues, one row for each slice
    longest: Floats  # each slice's greatest squared length of a row or a column
    vectors: Floats | None = None  # on request: the eigenvectors, as the columns of each slice


class GramSum:
    """W^T W for each slice, over the blocks of rows that have been added."""

    def __init__(self, blocks: Iterable[Floats] = ()) -> None:
        self.gram: Floats = np.empty(0)
        self._longest_row = np.zeros(1)
        for block in blocks:
            self.add(block)

    def add(self, block: Floats) -> None:
        with np.errstate(all="ignore"):  # the SVD route names whatever went wrong
            product = block.swapaxes(1, 2) @ block
            self.gram = np.add(self.gram, product, out=self.gram) if self.gram.size else product
            lengths = np.einsum("sij,sij->si", block, block)
            self._longest_row = np.maximum(self._longest_row, lengths.max(axis=1))

    @property
    def longest(self) -> Floats:
        """The greatest squared length of each slice's rows and columns."""
        columns: Floats = self.gram.diagonal(axis1=1, axis2=2).max(axis=1)
        return np.maximum(self._longest_row, columns)


def gram_spectrum(
    blocks: Blocks, summed: GramSum | None = None, with_vectors: bool = False
) -> Spectrum:
    """`blocks` may be called twice. `summed` is their sum, if the caller has it already."""
    summed = summed or GramSum(blocks())
    longest, vectors = summed.longest, None
    if np.isfinite(summed.gram).all():
        if with_vectors:
            values, vectors = np.linalg.eigh(summed.gram)
        else:
            values = np.linalg.eigvalsh(summed.gram)
        low, high = values[:, 0], values[:, -1]
        if ((low > _GRAM_RESOLUTION * high) & (high > _SMALLEST**2) & (high < _LARGEST**2)).all():
            return Spectrum(values, longest, vectors)
    del summed
    return Spectrum(_squared_singular_values(blocks()), longest, vectors)


def _squared_singular_values(blocks: Iterable[Floats]) -> Floats:
    # R of a QR factorisation has the singular values of all the rows so far, in a square's memory.
    reduced: Floats = np.empty(0)
    for block in blocks:
        if not np.isfinite(block).all():
            raise InputError("non-finite weights: the tensor holds NaN or infinity")
        reduced = np.concatenate([reduced, block], axis=1) if reduced.size else block
        if reduced.shape[1] > reduced.shape[2]:
            reduced = np.asarray(np.linalg.qr(reduced, mode="r"))
    values: Floats = np.abs(np.linalg.svd(reduced, compute_uv=False)[:, ::-1])
    if values.any() and not _SMALLEST <= values.max() <= _LARGEST:
        raise InputError("the eigenvalues lie outside the range of float64: rescale the weights")
    with np.errstate(under="ignore"):
        return values**2
