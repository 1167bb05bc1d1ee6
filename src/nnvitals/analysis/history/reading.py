"""What a history keeps of an analysis: small enough to hold for thousands of steps."""

from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.analysis.layer import Layer
from nnvitals.analysis.result import Analysis
from nnvitals.numeric import Floats

_SKETCH = 24  # ranks spaced by ratio, for the tail, and as many spaced evenly, for the bulk


@dataclass(frozen=True, kw_only=True)
class Reading:
    """One layer at one step. The fields are those of `Layer`, but for `step` and `spectrum`."""

    step: int
    name: str
    role: str
    shape: tuple[int, ...]
    verdict: str
    cause: str | None = None
    alpha: float | None = None
    alpha_low: float | None = None
    alpha_high: float | None = None
    alpha_weighted: float | None = None
    xmin: float | None = None
    D: float | None = None
    noise_p: float | None = None
    noise_z: float | None = None
    mp_edge: float | None = None
    mp_spikes: int | None = None
    log_norm: float | None = None
    log_spectral_norm: float | None = None
    stable_rank: float | None = None
    num_evals: int
    spectrum: Floats = field(default_factory=lambda: np.empty(0), repr=False, compare=False)

    def __post_init__(self) -> None:
        self.spectrum.flags.writeable = False

    @property
    def ranks(self) -> NDArray[Any]:
        """The rank of each eigenvalue in `spectrum`, where 1 is the largest of `num_evals`."""
        return _ranks(self.num_evals)[: self.spectrum.size]


COLUMNS = [one.name for one in fields(Reading) if one.name != "spectrum"]


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """Every layer at one step."""

    step: int
    source: str
    readings: tuple[Reading, ...]


def take_snapshot(analysis: Analysis, step: int) -> Snapshot:
    readings = tuple(_reading(layer, step) for layer in analysis.layers)
    return Snapshot(step=step, source=analysis.source, readings=readings)


def _reading(layer: Layer, step: int) -> Reading:
    values = layer.eigenvalues
    kept = values[-_ranks(values.size)] if values.size else values
    spectrum = np.array([float(f"{value:.5g}") for value in kept])  # a third of the text to save
    return Reading(step=step, spectrum=spectrum, **{c: getattr(layer, c) for c in COLUMNS[1:]})


@lru_cache
def _ranks(count: int) -> NDArray[Any]:
    spaced = [np.geomspace(1, count, _SKETCH), np.linspace(1, count, _SKETCH)]
    ranks = np.array(sorted(set(np.round(spaced).astype(int).flat)))
    ranks.flags.writeable = False
    return ranks
