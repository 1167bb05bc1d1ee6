"""Metrics that are computed on request. A new one is one module and one line in `EXTRAS`."""

from collections.abc import Callable
from typing import Any, get_type_hints

from nnvitals.spectra.extras.detx import trace_log
from nnvitals.spectra.extras.farms import farms
from nnvitals.spectra.extras.fits import clipped, goodness, hill, peak, truncated
from nnvitals.spectra.extras.shuffle import compare_with_shuffled
from nnvitals.spectra.extras.vectors import localisation
from nnvitals.spectra.fitted import Fitted

# Each returns a named tuple, whose fields become columns.
EXTRAS: dict[str, Callable[[Fitted], Any]] = {
    "hill": hill,
    "peak": peak,
    "truncated": truncated,
    "clipped": clipped,
    "farms": farms,
    "goodness": goodness,
    "shuffle": compare_with_shuffled,
    "detx": trace_log,
    "vectors": localisation,
}
NEED_ENTRIES = ("farms", "shuffle", "vectors")  # the eigenvalues are enough for the others


def columns_of(extra: str) -> tuple[str, ...]:
    columns: tuple[str, ...] = get_type_hints(EXTRAS[extra])["return"]._fields
    return columns
