"""Removing correlation traps: eigenvalues that survive a shuffle, so come from a few huge weights.

Deleting a trap's singular vectors from the shuffled matrix would also zero a whole row and column
of ordinary weights. Only the huge ones are touched here.
"""

import os
from typing import Any

import numpy as np

from nnvitals.analysis.layer import measure_layer
from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.sources.matrix import Matrix
from nnvitals.training.editing.edit import Edited, edit_model, in_memory

_LOWERING = 0.8
_ORDINARY = 4  # standard deviations: weights within this are never touched


def remove_traps(
    source: object,
    *,
    output: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    **options: Any,
) -> Edited:
    """Pull in each hidden layer's largest weights until it has no traps. `source` is only read.

    The arguments are those of `smooth`.
    """
    return edit_model(_pull_in, source, output, workers, options)


def _pull_in(matrix: Matrix, values: Floats) -> tuple[Floats, int]:
    if not (found := _traps(matrix, values)):
        raise InputError("no correlation trap")
    centre = np.median(values)
    sizes, edited, left = np.abs(values - centre), values, found
    # One weight stands out of the noise if it passes (N M)^(1/4) deviations.
    deviations = max((matrix.N * matrix.M) ** 0.25, _ORDINARY / _LOWERING)
    while left and (deviations := deviations * _LOWERING) >= _ORDINARY:
        level = _largest_within(sizes, deviations)
        if level and (sizes > level).any():
            edited = np.where(sizes > level, centre + np.copysign(level, values - centre), values)
            left = _traps(matrix, edited)
    if left >= found:
        raise InputError("its traps do not come from a few large weights")
    return edited, found - left


def _largest_within(sizes: Floats, deviations: float) -> float:
    """The largest weight within this many standard deviations of those up to it."""
    while (limit := deviations * np.sqrt(np.mean(sizes * sizes))) < sizes.max():
        sizes = sizes[sizes <= limit]
    return float(sizes.max())


def _traps(matrix: Matrix, values: Floats) -> int:
    """A mean other than 0 survives a shuffle too, but it is no fault of any one weight."""
    with np.errstate(invalid="ignore"):
        centred = values - values.mean(axis=(0, 1))
    layer = measure_layer(in_memory(matrix, centred), ["shuffle"])
    if (count := layer.extras["correlation_traps"]) is None:
        raise InputError(layer.cause or str(layer.extras["shuffle_cause"]))
    return int(count)
