"""How many coordinates each singular vector spreads over, in the tail and in the bulk."""

from typing import NamedTuple

import numpy as np

from nnvitals.numeric import Floats
from nnvitals.spectra.fitted import Fitted
from nnvitals.spectra.gram import Blocks, GramSum, Spectrum, gram_spectrum

_BINS = 100


class Localisation(NamedTuple):
    tail_mean_loc_ratio: float
    tail_mean_part_ratio: float
    tail_mean_vec_entropy: float
    tail_var_loc_ratio: float
    tail_var_part_ratio: float
    tail_var_vec_entropy: float
    bulk_mean_loc_ratio: float | None = None  # None where the tail is the whole spectrum
    bulk_mean_part_ratio: float | None = None
    bulk_mean_vec_entropy: float | None = None
    bulk_var_loc_ratio: float | None = None
    bulk_var_part_ratio: float | None = None
    bulk_var_vec_entropy: float | None = None


def spectrum_with_vectors(blocks: Blocks, square: bool) -> Spectrum:
    """One decomposition gives both, for two thirds of the cost of one for each."""
    # A square matrix has two shorter sides, and WeightWatcher takes the vectors of the left one.
    summed = GramSum(block.swapaxes(1, 2) if square else block for block in blocks())
    return gram_spectrum(blocks, summed, with_vectors=True)


def localisation(layer: Fitted) -> Localisation:
    assert layer.vectors is not None
    metrics = np.hstack([_metrics(np.abs(one.T)) for one in layer.vectors])
    in_tail = layer.by_slice.ravel() >= layer.fit.xmin
    parts = [part for part in (metrics[:, in_tail], metrics[:, ~in_tail]) if part.size]
    return Localisation(*np.ravel([[p.mean(axis=1), p.var(axis=1)] for p in parts]).tolist())


def _metrics(sizes: Floats) -> Floats:
    """From the absolute values of unit vectors, one in each row."""
    least, most = sizes.min(axis=1, keepdims=True), sizes.max(axis=1, keepdims=True)
    with np.errstate(under="ignore"):
        squares = sizes * sizes
        participation = np.einsum("ij,ij->i", squares, squares) ** -0.25
    bins = ((sizes - least) * (_BINS / np.maximum(most - least, 1e-12))).astype(np.intp)
    bins = np.minimum(bins, _BINS - 1) + _BINS * np.arange(len(sizes))[:, None]
    counts = np.bincount(bins.ravel("K"), minlength=_BINS * len(sizes)).reshape(-1, _BINS)
    shares = counts / sizes.shape[1]
    entropy = -(shares * np.log(np.where(counts, shares, 1))).sum(axis=1)
    return np.stack([sizes.sum(axis=1) / most[:, 0], participation, entropy])
