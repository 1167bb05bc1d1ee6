"""The leading eigenvectors of a Gram matrix whose eigenvalues are already known.

A full decomposition costs up to three times as much as the eigenvalues. Lanczos iteration finds
ten vectors for a fraction of that, and the known values show when it has found the right ones.
"""

import numpy as np

from nnvitals.numeric import Floats

_MOST_STEPS, _GROWTH = 600, 1.35  # of the steps, from one check to the next
_ANGLE = {8: 1e-7, 4: 1e-5}  # bound on the error of the subspace, by the bytes in a number


def leading_vectors(gram: Floats, descending: Floats, count: int) -> Floats:
    """Return the first `count` eigenvectors as rows, given all the eigenvalues."""
    found = _lanczos(gram, descending, count) if len(gram) > 16 * count else None
    if found is None:
        return np.linalg.eigh(gram.astype(float, copy=False))[1][:, : -count - 1 : -1].T
    return np.linalg.qr(found.T)[0].T  # orthonormal in float64, whatever the Gram matrix's type


def _lanczos(gram: Floats, descending: Floats, count: int) -> Floats | None:
    steps = min(len(gram) // 2, _MOST_STEPS)
    basis, reduced = np.empty((steps + 1, len(gram)), gram.dtype), np.zeros((steps, steps))
    start = np.random.default_rng(0).standard_normal(len(gram))
    basis[0] = start / np.linalg.norm(start)
    # Davis and Kahan: the error of the subspace is at most the residual over this gap.
    gap, check = descending[count - 1] - descending[count], 4 * count
    for done in range(1, steps + 1):
        known, image = basis[:done], gram @ basis[done - 1]
        reduced[done - 1, :done] = along = known @ image
        image -= along @ known
        image -= (known @ image) @ known  # once is not enough after cancellation
        if not (length := np.linalg.norm(image)):
            return None
        basis[done] = image / length
        if done >= check:
            values, mixtures = np.linalg.eigh(reduced[:done, :done])
            mixtures, check = mixtures[:, : -count - 1 : -1].T, min(int(done * _GROWTH), steps)
            converged = length * np.linalg.norm(mixtures[:, -1]) <= _ANGLE[gram.itemsize] * gap
            # A repeated eigenvalue is found only once at first, which lets a smaller one in.
            if converged and values[-count] > descending[count] + gap / 2:
                vectors: Floats = mixtures @ known
                return vectors
    return None
