"""SVD smoothing: each layer cut down to its leading singular values."""

import math
import os
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from nnvitals.analysis.layer import Layer, measure_layer
from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.sources.matrix import Matrix
from nnvitals.spectra.gram import gram_spectrum
from nnvitals.training.editing.edit import Edited, edit_model

_RULES: dict[str, Callable[[Layer], Any]] = {
    "detx": lambda layer: layer.extras["detX_num"],
    "tail": lambda layer: layer.num_pl_spikes,
    "spikes": lambda layer: layer.mp_spikes,
}


def smooth(
    source: object,
    *,
    keep: str | int | float = "detx",
    output: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    **options: Any,
) -> Edited:
    """Replace each hidden layer by its best approximation of lower rank. `source` is only read.

    Args:
        source: anything that `analyze` takes.
        keep: how many singular values stay: those of the trace-log condition ("detx"), of the
            power-law "tail", the "spikes" above the noise, a whole number, or a share such as 0.8.
        output: a new safetensors file to write. By default the weights are returned.
        workers: how many cores to use. By default all, up to 16.
        options: as for `analyze`. Embeddings, heads and routers are edited only if in `include`.

    >>> smooth(np.diag([3.0, 1.0, 2.0]), keep=2).weights.diagonal()
    array([3., 0., 2.])
    """
    is_rank = isinstance(keep, Integral) and int(keep) >= 1
    is_share = isinstance(keep, Real) and 0 < float(keep) <= 1
    if isinstance(keep, bool) or not (is_rank or is_share or str(keep) in _RULES):
        raise InputError(
            f"keep must be a rank, a share between 0 and 1, or one of {', '.join(_RULES)}; "
            f"got {keep!r}."
        )
    return edit_model(partial(_truncate, keep), source, output, workers, options)


def _truncate(keep: Any, matrix: Matrix, values: Floats) -> tuple[Floats, int]:
    spectrum = gram_spectrum(matrix.blocks, with_vectors=True)
    if spectrum.vectors is None or not spectrum.by_slice.any():
        raise InputError("zero matrix, or one too large to square")
    if isinstance(keep, str):
        layer = measure_layer(matrix, ["detx"], spectrum)
        if not (count := _RULES[keep](layer)):
            raise InputError(
                layer.cause or "nothing stands out of the noise, so nothing would stay"
            )
    else:
        count = keep if isinstance(keep, Integral) else int(keep * matrix.M * matrix.rf + 1e-9)
    rank = max(math.ceil(count / matrix.rf), 1)  # at each position of a kernel
    if rank >= matrix.M:
        raise InputError("every singular value is kept")

    slices = np.ascontiguousarray(np.moveaxis(values.reshape(*matrix.shape[:2], -1), 2, 0))
    basis = np.ascontiguousarray(spectrum.vectors[:, :, -rank:])
    if matrix.shape[0] >= matrix.shape[1]:
        smoothed = slices @ basis @ basis.swapaxes(1, 2)
    else:
        smoothed = basis @ (basis.swapaxes(1, 2) @ slices)
    return np.moveaxis(smoothed, 0, 2).reshape(matrix.shape), (matrix.M - rank) * matrix.rf
