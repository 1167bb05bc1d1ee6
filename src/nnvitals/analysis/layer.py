"""The result for one layer, and measuring it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.sources.layout import Matrix
from nnvitals.spectra.gram import gram_spectrum
from nnvitals.spectra.metrics import fit_metrics, spectrum_metrics
from nnvitals.spectra.tail import fit_tail

# WeightWatcher halves the eigenvalues of a convolution, and published figures include that.
_CONV_FACTOR = 0.5


@dataclass(frozen=True, kw_only=True)
class Layer:
    """One layer's spectrum and metrics, defined in docs/metrics.md.

    A value that could not be measured is None, and `cause` says why.
    """

    name: str
    role: str
    shape: tuple[int, ...]
    dtype: str
    N: int
    M: int
    rf: int
    Q: float
    num_evals: int
    status: str
    cause: str | None = None
    alpha: float | None = None
    xmin: float | None = None
    xmax: float | None = None
    D: float | None = None
    sigma: float | None = None
    num_pl_spikes: int | None = None
    warning: str = ""
    alpha_weighted: float | None = None
    log_alpha_norm: float | None = None
    norm: float | None = None
    log_norm: float | None = None
    lambda_max: float | None = None
    spectral_norm: float | None = None
    log_spectral_norm: float | None = None
    stable_rank: float | None = None
    entropy: float | None = None
    sv_max: float | None = None
    sv_min: float | None = None
    matrix_rank: int | None = None
    rank_loss: int | None = None
    weak_rank_loss: int | None = None
    eigenvalues: Floats = field(default_factory=lambda: np.empty(0), repr=False, compare=False)

    def __post_init__(self) -> None:
        self.eigenvalues.flags.writeable = False


def measure_layer(matrix: Matrix) -> Layer:
    """Measure as much as the matrix allows. Whatever stops it becomes the layer's cause."""
    measured: dict[str, Any] = {}
    try:
        by_slice = gram_spectrum(matrix.blocks) * (_CONV_FACTOR if matrix.role == "conv" else 1)
        values = np.sort(by_slice, axis=None)
        measured = {"eigenvalues": values, **spectrum_metrics(by_slice, matrix.N)}
        if matrix.role == "conv" and matrix.M == 1:
            raise InputError("no channel mixing: a depthwise or single-channel convolution")
        measured |= fit_metrics(values, fit_tail(values, matrix.rf))
    except InputError as error:
        measured["cause"] = str(error)
    except Exception as error:  # a framework's own errors too: one bad tensor never ends a run
        measured["cause"] = f"could not be analysed: {type(error).__name__}: {error}"
    return Layer(
        name=matrix.name,
        role=matrix.role,
        shape=matrix.shape,
        dtype=matrix.dtype,
        N=matrix.N,
        M=matrix.M,
        rf=matrix.rf,
        Q=matrix.N / matrix.M,
        num_evals=matrix.M * matrix.rf,
        status="failed" if "cause" in measured else "success",
        **measured,
    )
