"""Figures for a whole model."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnvitals.analysis.layer import Layer
from nnvitals.sources.inventory import Skipped
from nnvitals.spectra.verdict import VERDICTS

# Embeddings, heads and routers are shaped by a vocabulary or a label set, and would skew averages.
AVERAGED_ROLES = ("dense", "conv", "recurrent")
AVERAGED_METRICS = (
    "alpha",
    "alpha_weighted",
    "log_alpha_norm",
    "log_norm",
    "log_spectral_norm",
    "stable_rank",
)


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Counts, and averages over the dense, conv and recurrent layers that have an alpha."""

    layers: int
    layers_fitted: int
    layers_averaged: int
    tensors_skipped: int
    parameters: int
    parameters_covered: int
    coverage: float | None
    verdicts: dict[str, int] = field(hash=False)  # how many layers got each
    alpha_mean: float | None = None
    alpha_median: float | None = None
    alpha_weighted_mean: float | None = None
    alpha_weighted_median: float | None = None
    log_alpha_norm_mean: float | None = None
    log_alpha_norm_median: float | None = None
    log_norm_mean: float | None = None
    log_norm_median: float | None = None
    log_spectral_norm_mean: float | None = None
    log_spectral_norm_median: float | None = None
    stable_rank_mean: float | None = None
    stable_rank_median: float | None = None


def summarise(layers: Sequence[Layer], skipped: Sequence[Skipped]) -> Summary:
    fitted = [layer for layer in layers if layer.alpha is not None]
    averaged = [layer for layer in fitted if layer.role in AVERAGED_ROLES]
    averages: dict[str, Any] = {}
    for metric in AVERAGED_METRICS if averaged else ():
        values = [getattr(layer, metric) for layer in averaged]
        averages[f"{metric}_mean"] = float(np.mean(values))
        averages[f"{metric}_median"] = statistics.median(values)

    covered = sum(math.prod(layer.shape) for layer in layers if layer.eigenvalues.size)
    total = sum(math.prod(layer.shape) for layer in layers) + sum(s.parameters for s in skipped)
    return Summary(
        layers=len(layers),
        layers_fitted=len(fitted),
        layers_averaged=len(averaged),
        tensors_skipped=len(skipped),
        parameters=total,
        parameters_covered=covered,
        coverage=covered / total if total else None,
        verdicts={name: sum(layer.verdict == name for layer in layers) for name in VERDICTS},
        **averages,
    )
