"""The layer against itself with its entries shuffled, which keeps their sizes and nothing else."""

import math
from typing import NamedTuple

import numpy as np

from nnvitals.numeric import Floats
from nnvitals.spectra.bulk import fit_bulk
from nnvitals.spectra.fitted import Fitted
from nnvitals.spectra.gram import GramSum

_BLOCK_ELEMENTS = 1 << 21


class Shuffled(NamedTuple):
    rand_distance: float
    max_rand_eval: float
    ww_softrank: float
    correlation_traps: int  # eigenvalues that still stand out, so come from a few large entries


def compare_with_shuffled(layer: Fitted) -> Shuffled:
    shuffled = _shuffled_spectrum(layer)
    largest = float(layer.values[-1])
    middle = (layer.values / largest + shuffled) / 2
    divergence = (_divergence(layer.values, middle) + _divergence(shuffled, middle)) / 2
    return Shuffled(
        rand_distance=math.sqrt(max(divergence, 0)),
        max_rand_eval=float(shuffled[-1]) * largest,
        ww_softrank=float(shuffled[-1]),
        correlation_traps=fit_bulk(shuffled, layer.longer_side, len(layer.by_slice)).mp_spikes,
    )


def _shuffled_spectrum(layer: Fitted) -> Floats:
    """Ascending, as shares of the layer's own largest eigenvalue."""
    (slices, columns), rows = layer.by_slice.shape, layer.longer_side
    # The whole layer is held at once. Rounding it is far less of a change than shuffling it.
    entries = np.empty((slices, rows * columns), np.float32)
    scale, filled = math.sqrt(layer.factor / layer.values[-1]), 0
    for block in layer.blocks():
        in_memory_order = block if block.flags.c_contiguous else block.swapaxes(1, 2)
        flat = in_memory_order.reshape(slices, -1)
        with np.errstate(under="ignore"):
            np.multiply(flat, scale, out=entries[:, filled : filled + flat.shape[1]])
        filled += flat.shape[1]
    rng = np.random.default_rng(0)
    for one_slice in entries:
        rng.shuffle(one_slice)

    matrices = entries.reshape(slices, rows, columns)
    step = max(columns, _BLOCK_ELEMENTS // (slices * columns))
    gram = GramSum(matrices[:, i : i + step].astype(float) for i in range(0, rows, step)).gram
    return np.sort(np.abs(np.linalg.eigvalsh(gram)), axis=None).astype(float)


def _divergence(p: Floats, q: Floats) -> float:
    """Kullback-Leibler, with each scaled to sum to 1."""
    p, q = p / p.sum(), q / q.sum()
    present = (p > 0) & (q > 0)
    return float(p[present] @ np.log(p[present] / q[present]))
