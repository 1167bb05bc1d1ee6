"""The eigenvalues of W^T W, from a tall matrix W that arrives in blocks of rows."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from nnvitals.cores import in_order
from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.spectra.fits.result import PowerLawFit
from nnvitals.spectra.solvers.band import Band
from nnvitals.spectra.solvers.lapack import USED_FROM, empty_square
from nnvitals.spectra.solvers.smallest import RESOLUTION, bounded_eigenvalues

# Each block has shape (slices, rows, columns): a convolution is a stack of matrices.
Blocks = Callable[[], Iterable[Floats]]

# Singular values whose squares, and sums of squares, fit float64 with all their digits.
_SMALLEST, _LARGEST = 1e-125, 1e150
_LONG_SUM = 8  # blocks, after which float32 would gather too much error


class Spectrum(NamedTuple):
    by_slice: Floats  # ascending eigenvalues, one row for each slice
    longest: Floats  # each slice's greatest squared length of a row or a column
    vectors: Floats | None = None  # on request: the eigenvectors, as the columns of each slice
    tail: tuple[Floats, PowerLawFit] | None = None  # what `fit_tail` gives, if that is known


class Arithmetic:
    """The steps that differ between NumPy and a GPU."""

    xp: Any = np

    def eigenvalues(self, gram: Any) -> Floats:
        """`gram` may be overwritten."""
        if gram.shape[-1] < USED_FROM:
            return np.linalg.eigvalsh(gram)
        return np.array([Band(one).eigenvalues() for one in gram])

    def triangle(self, rows: Any) -> Any:
        return np.linalg.qr(rows, mode="r")

    def singular_values(self, rows: Any) -> Floats:
        return np.linalg.svd(rows, compute_uv=False)

    def fetch(self, array: Any) -> Floats:
        return np.asarray(array)


_NUMPY = Arithmetic()


class GramSum:
    """W^T W for each slice, over the blocks of rows."""

    def __init__(self, blocks: Iterable[Floats], xp: Any = np) -> None:
        self.gram: Floats = np.empty(0)
        self.rows, self._xp, self._count = 0, xp, 0
        self._longest_row: Floats = np.empty(0)
        for products in (
            in_order(self._multiply, blocks) if xp is np else map(self._multiply, blocks)
        ):
            self._include(*products)

    def _multiply(self, block: Floats) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):  # the SVD route names whatever went wrong
            lengths = self._xp.einsum("sij,sij->si", block, block)
            large = _is_one_large_array(block)
            out = empty_square(block.shape[2], block.dtype)[None] if large else None
            product = self._xp.matmul(block.swapaxes(1, 2), block, out=out)
            return product, lengths

    def _include(self, product: Floats, lengths: Floats) -> None:
        self._count, self.rows = self._count + 1, self.rows + lengths.shape[1]
        longest_row = self._xp.amax(lengths, 1)
        if self._count == 1:
            self.gram, self._longest_row = product, longest_row
            return
        if self._count == _LONG_SUM and self.gram.itemsize < 8:
            self.gram = self.gram.astype(np.float64)
        with np.errstate(all="ignore"):
            self.gram += product
            self._longest_row = self._xp.maximum(self._longest_row, longest_row)

    @property
    def longest(self) -> Floats:
        """The greatest squared length of each slice's rows and columns."""
        columns = self._xp.amax(self.gram.diagonal(0, 1, 2), 1)
        longest: Floats = self._xp.maximum(self._longest_row, columns)
        return longest


def _is_one_large_array(matrices: Any) -> bool:
    return (
        isinstance(matrices, np.ndarray) and len(matrices) == 1 and matrices.shape[2] >= USED_FROM
    )


def gram_spectrum(
    blocks: Blocks,
    summed: GramSum | None = None,
    with_vectors: bool = False,
    arithmetic: Arithmetic = _NUMPY,
) -> Spectrum:
    """`blocks` may be called again. `summed` is their sum, if at hand, and may be overwritten."""
    summed = summed or GramSum(blocks(), arithmetic.xp)
    longest, vectors = arithmetic.fetch(summed.longest), None
    # These lengths bound the largest eigenvalue from both sides, and any NaN shows in them.
    finite = (longest < _LARGEST**2 / summed.gram.shape[2]).all()
    in_range = finite and (longest > _SMALLEST**2).all()
    values = None
    if finite and with_vectors:  # a kernel with a zero slice needs an SVD, but has vectors
        estimates, vectors = np.linalg.eigh(summed.gram)
        values = _if_resolved(estimates) if in_range else None
    elif in_range and _is_one_large_array(summed.gram):
        found = bounded_eigenvalues(summed.gram[0], blocks)
        values = found[0][None] if found else None
    elif in_range:
        values = _if_resolved(arithmetic.eigenvalues(summed.gram))
    del summed
    if values is None:
        values = _squared_singular_values(blocks(), arithmetic)
    return Spectrum(values, longest, vectors)


def _if_resolved(values: Floats) -> Floats | None:
    return values if (values[:, 0] > RESOLUTION * values[:, -1]).all() else None


def _squared_singular_values(blocks: Iterable[Floats], arithmetic: Arithmetic) -> Floats:
    # R of a QR factorisation has the singular values of all the rows so far, in a square's memory.
    reduced: Any = None
    for block in blocks:
        if not arithmetic.xp.isfinite(block).all():
            raise InputError("non-finite weights: the tensor holds NaN or infinity")
        reduced = block if reduced is None else arithmetic.xp.concatenate([reduced, block], 1)
        if reduced.shape[1] > reduced.shape[2]:
            reduced = arithmetic.triangle(reduced)
    values: Floats = np.abs(arithmetic.singular_values(reduced)[:, ::-1])
    if values.any() and not _SMALLEST <= values.max() <= _LARGEST:
        raise InputError("the eigenvalues lie outside the range of float64: rescale the weights")
    with np.errstate(under="ignore"):
        return values**2
