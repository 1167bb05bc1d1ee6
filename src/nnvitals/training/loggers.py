"""A snapshot as named numbers, and the places that they can go."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nnvitals.analysis.history.reading import Snapshot
from nnvitals.analysis.history.result import checkpoint_of
from nnvitals.errors import InputTypeError

Logger = Callable[[dict[str, float], int], object]

_PER_LAYER = ("alpha", "noise_z", "stable_rank", "log_spectral_norm")


def metrics_of(snapshot: Snapshot) -> dict[str, float]:
    """What could not be measured is left out."""
    whole = checkpoint_of(snapshot)
    values = {
        "alpha_median": whole.alpha_median,
        "random_like_layers": whole.verdicts.get("random-like", 0),
    }
    for metric in _PER_LAYER:
        values |= {f"{metric}/{one.name}": getattr(one, metric) for one in snapshot.readings}
    return {f"nnvitals/{key}": float(value) for key, value in values.items() if value is not None}


def as_loggers(given: Any) -> list[Logger]:
    if given is None:
        return []
    if isinstance(given, list | tuple):
        return [logger for one in given for logger in as_loggers(one)]
    if hasattr(given, "add_scalar"):
        return [partial(_to_tensorboard, given)]
    if callable(given):
        return [given]
    raise InputTypeError(
        "log takes a TensorBoard SummaryWriter, a function of (metrics, step), or a list of them; "
        f"got {given!r:.60}."
    )


def _to_tensorboard(writer: Any, metrics: dict[str, float], step: int) -> None:
    for name, value in metrics.items():
        writer.add_scalar(name, value, step)
    writer.flush()
