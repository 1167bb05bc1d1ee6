"""The leading eigenvectors of a Gram matrix whose eigenvalues are already known.

A full decomposition costs three times as much as the eigenvalues. Block Lanczos iteration finds
ten vectors for a fraction of that, and the known values show when it has found the right ones.
"""

import numpy as np

from nnvitals.numeric import Floats

_SMALL = 160  # up to this side, a full decomposition is as quick
_SPARE = 2  # vectors in each block beyond those wanted
_BLOCKS_BETWEEN_CHECKS = 4
_ANGLE = 1e-8  # bound on the error of the subspace


def leading_vectors(gram: Floats, descending: Floats, count: int) -> Floats:
    """Return the first `count` eigenvectors as rows, given all the eigenvalues."""
    found = _lanczos(gram, descending, count) if len(gram) > max(_SMALL, 16 * count) else None
    return np.linalg.eigh(gram)[1][:, : -count - 1 : -1].T if found is None else found


def _lanczos(gram: Floats, descending: Floats, count: int) -> Floats | None:
    side, width = len(gram), count + _SPARE
    blocks = min(side * 2 // 3 // width, 60)
    basis, images = np.empty((2, blocks * width, side))
    block = np.random.default_rng(0).standard_normal((width, side))
    # Davis and Kahan: the error of the subspace is at most the residual over this gap.
    gap = descending[count - 1] - descending[count]
    tolerance = max(_ANGLE * gap, 1e-13 * descending[0])
    for done in range(1, blocks + 1):
        start, stop = (done - 1) * width, done * width
        for _ in range(2):  # once is not enough when the block lies almost within the basis
            block = block - (block @ basis[:start].T) @ basis[:start]
            block = np.linalg.qr(block.T)[0].T
        basis[start:stop] = block
        images[start:stop] = block = block @ gram
        if done > _BLOCKS_BETWEEN_CHECKS and done % _BLOCKS_BETWEEN_CHECKS == 0:
            values, mixtures = np.linalg.eigh(images[:stop] @ basis[:stop].T)
            values, mixtures = values[: -count - 1 : -1], mixtures[:, : -count - 1 : -1].T
            vectors: Floats = mixtures @ basis[:stop]
            residual = np.linalg.norm(mixtures @ images[:stop] - values[:, None] * vectors)
            if residual <= tolerance and values[-1] > descending[count] + gap / 2:
                return vectors
    return None
