"""The result for one layer, and measuring it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnvitals.analysis.route import find_spectrum
from nnvitals.analysis.run import PASSING_FAULT
from nnvitals.cores import in_turn
from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.sources.matrix import Matrix
from nnvitals.spectra.bulk import fit_bulk
from nnvitals.spectra.extras import EXTRAS, NEED_ENTRIES, columns_of
from nnvitals.spectra.fitted import Fitted
from nnvitals.spectra.gram import Spectrum
from nnvitals.spectra.interval import alpha_interval
from nnvitals.spectra.metrics import fit_metrics, spectrum_metrics
from nnvitals.spectra.noise import compare_with_noise
from nnvitals.spectra.tail import fit_tail, orthogonal_rows
from nnvitals.spectra.verdict import judge, unmeasurable

_LEAST_FITTED_RANK = 100  # of an adapter's update


@dataclass(frozen=True, kw_only=True)
class Layer:
    """One layer's spectrum and metrics, defined in docs/metrics.md.

    A value that could not be measured is None, and `cause` says why.
    """

    name: str
    role: str
    shape: tuple[int, ...]
    dtype: str
    tensor: str = field(default="", compare=False)
    scheme: str | None = None
    N: int
    M: int
    rf: int
    Q: float
    num_evals: int
    status: str
    cause: str | None = None
    verdict: str
    explanation: str
    alpha: float | None = None
    alpha_low: float | None = None
    alpha_high: float | None = None
    noise_p: float | None = None
    noise_z: float | None = None
    mp_variance: float | None = None
    mp_edge: float | None = None
    mp_spikes: int | None = None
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
    effective_rank: float | None = None
    entropy: float | None = None
    sv_max: float | None = None
    sv_min: float | None = None
    matrix_rank: int | None = None
    rank_loss: int | None = None
    weak_rank_loss: int | None = None
    extras: dict[str, float | int | str | None] = field(default_factory=dict, hash=False)
    eigenvalues: Floats = field(default_factory=lambda: np.empty(0), repr=False, compare=False)

    def __post_init__(self) -> None:
        self.eigenvalues.flags.writeable = False


def measure_layer(
    matrix: Matrix,
    extras: Sequence[str] = (),
    spectrum: Spectrum | None = None,
    device: str | None = None,
) -> Layer:
    """Measure as much as the matrix allows. Whatever stops it becomes the layer's cause."""
    columns = [column for extra in extras for column in (*columns_of(extra), f"{extra}_cause")]
    measured: dict[str, Any] = {"extras": dict.fromkeys(columns)}
    try:
        held = matrix.loaded()
        for more in _measurements(held, extras, spectrum or find_spectrum(held, extras, device)):
            measured |= more
    except Exception as error:  # a framework's own errors too: one bad tensor never ends a run
        measured["cause"] = cause_of(error)
        measured["verdict"], measured["explanation"] = unmeasurable(measured["cause"])
    return Layer(
        name=matrix.name,
        role=matrix.role,
        shape=matrix.shape,
        dtype=matrix.dtype,
        tensor=matrix.tensor,
        scheme=matrix.scheme,
        N=matrix.N,
        M=matrix.M,
        rf=matrix.rf,
        Q=matrix.N / matrix.M,
        num_evals=min(matrix.M, matrix.rank or matrix.M) * matrix.rf,
        status="failed" if "cause" in measured else "success",
        **measured,
    )


def _measurements(
    matrix: Matrix, extras: Sequence[str], spectrum: Spectrum
) -> Iterator[dict[str, Any]]:
    by_slice, longest = spectrum.by_slice * matrix.factor, spectrum.longest * matrix.factor
    values = np.sort(by_slice, axis=None)
    yield {"eigenvalues": values, **spectrum_metrics(by_slice, matrix.N)}

    if matrix.role == "conv" and matrix.M == 1:
        raise InputError("no channel mixing: a depthwise or single-channel convolution")
    if matrix.rank and matrix.rank < _LEAST_FITTED_RANK:
        raise InputError(f"low rank by design: an update of rank {matrix.rank} has no tail to fit")
    long = max(matrix.rank, matrix.shape[1]) if matrix.rank else matrix.N  # of what `blocks` gives
    signal, fit = spectrum.tail or fit_tail(values, matrix.rf)
    sample = matrix.leading_rows()
    if matrix.positions > 1 and orthogonal_rows(sample):
        raise InputError("flat spectrum: the kernel is orthogonal when flattened")
    layer = Fitted(
        blocks=matrix.blocks,
        factor=matrix.factor,
        longer_side=long,
        by_slice=by_slice,
        longest=longest,
        values=values,
        signal=signal,
        fit=fit,
        vectors=spectrum.vectors,
    )
    with in_turn():
        low, high = alpha_interval(layer)
        noise = compare_with_noise(by_slice, long, sample)
        bulk = fit_bulk(signal, long, matrix.rf)
    verdict, explanation = judge(fit.alpha, low, high, noise.noise_p, matrix.role)
    yield {
        **fit_metrics(values, fit),
        **noise._asdict(),
        **bulk._asdict(),
        "alpha_low": low,
        "alpha_high": high,
        "verdict": verdict,
        "explanation": explanation,
        "extras": {k: v for extra in extras for k, v in _extra(extra, layer, matrix).items()},
    }


def _extra(name: str, layer: Fitted, matrix: Matrix) -> dict[str, Any]:
    try:
        if matrix.rank and name in NEED_ENTRIES:
            raise InputError("it needs the update's entries, and only its factors are read")
        return {**EXTRAS[name](layer)._asdict(), f"{name}_cause": None}
    except Exception as error:
        return {**dict.fromkeys(columns_of(name)), f"{name}_cause": cause_of(error)}


def cause_of(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    passing = isinstance(error, OSError | MemoryError)
    return (
        f"{PASSING_FAULT if passing else 'could not be analysed'}: {type(error).__name__}: {error}"
    )
