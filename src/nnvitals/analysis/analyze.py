"""The main job: from a source to an Analysis."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial
from numbers import Integral

from nnvitals.analysis.layer import measure_layer
from nnvitals.analysis.progress import with_progress
from nnvitals.analysis.result import Analysis
from nnvitals.analysis.scheduler import default_workers, measure_all
from nnvitals.analysis.summary import summarise
from nnvitals.errors import InputError, InputTypeError
from nnvitals.sources.containers import list_source
from nnvitals.sources.containers.arrays import LONE_ARRAY
from nnvitals.sources.inventory import take_inventory
from nnvitals.sources.matrix import CONV_MODES, ConvMode
from nnvitals.spectra.extras import EXTRAS


def analyze(
    source: object,
    *,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    extras: str | Iterable[str] | None = None,
    conv: ConvMode = "pooled",
    workers: int | None = None,
    progress: bool = False,
) -> Analysis:
    """Fit a power law to the spectrum of each weight matrix in `source`, and give a verdict.

    Args:
        source: a safetensors file, a folder of shards, a Hugging Face Hub id, a torch module, a
            mapping of names to arrays, or one array. It is only read.
        include: glob patterns; if given, only layers whose name matches one are analysed.
        exclude: glob patterns for layers to leave out.
        extras: further metrics for each layer's `extras`: "hill", "peak", "truncated", "clipped",
            "farms", "goodness", "shuffle", "detx", "vectors", or "all".
        conv: a kernel's positions are "pooled" in one spectrum, get a row each ("slices"), or
            form one matrix with a row for each output channel ("flat").
        workers: how many cores to use. By default all, up to 16.
        progress: show a progress bar on stderr.

    >>> import numpy as np
    >>> layer = analyze(np.eye(64)).layers[0]
    >>> layer.alpha, layer.cause
    (None, 'flat spectrum: equal eigenvalues, as in an identity or orthogonal matrix')
    """
    if workers is not None and not (isinstance(workers, Integral) and workers >= 1):
        raise InputError(f"workers must be a whole number of at least 1; got {workers!r}.")
    if conv not in CONV_MODES:
        raise InputError(f"unknown conv {conv!r}. Choose from: {', '.join(CONV_MODES)}.")
    filters = _patterns(include, "include"), _patterns(exclude, "exclude")
    measure = partial(measure_layer, extras=_extras(extras))
    listing = list_source(source)
    matrices, skipped = take_inventory(listing, *filters)
    if listing.source == LONE_ARRAY and skipped and skipped[0].name == LONE_ARRAY:
        raise InputError(
            f"cannot analyse this array of shape {skipped[0].shape}: {skipped[0].reason}. "
            "Pass a floating-point matrix, or a kernel of shape (out, in, *kernel)."
        )

    matrices = [view for matrix in matrices for view in matrix.views(conv)]
    with closing(measure_all(measure, matrices, int(workers or default_workers()))) as results:
        shown = with_progress(results, matrices) if progress and matrices else results
        by_matrix = {id(matrix): layer for matrix, layer in shown}
    layers = tuple(by_matrix[id(matrix)] for matrix in matrices)
    return Analysis(
        source=listing.source,
        notes=listing.notes,
        summary=summarise(layers, skipped),
        layers=layers,
        skipped=tuple(skipped),
    )


def _as_list(given: str | Iterable[str] | None) -> list[str]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _extras(given: str | Iterable[str] | None) -> list[str]:
    names, choices = _as_list(given), [*EXTRAS, "all"]
    for name in names:
        if name not in choices:
            raise InputError(f"unknown extra {name!r}. Choose from: {', '.join(choices)}.")
    return [name for name in EXTRAS if name in names or "all" in names]


def _patterns(given: str | Iterable[str] | None, option: str) -> list[str]:
    patterns = _as_list(given)
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise InputTypeError(f"{option} takes glob patterns, such as '*.attn.*'; got {given!r}.")
    return patterns
