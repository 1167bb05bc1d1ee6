"""Eigenvalues of a general square matrix."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnvitals.errors import InputError
from nnvitals.numeric import finite_array


def eigenvalues(a: ArrayLike) -> NDArray[Any]:
    """Return the eigenvalues of the square matrix `a`, unordered; complex only if some are.

    >>> eigenvalues([[0, -1], [1, 0]])
    array([0.+1.j, 0.-1.j])
    """
    matrix = finite_array(a, "the matrix")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"eigenvalues need a square matrix; got shape {matrix.shape}. "
            "For a rectangular weight matrix W, use analyze(W), which takes those of W^T W."
        )
    # The general solver is slower, and gives repeated real eigenvalues spurious imaginary parts.
    if np.array_equal(matrix, matrix.conj().T):
        return np.linalg.eigvalsh(matrix)
    return np.linalg.eigvals(matrix)
