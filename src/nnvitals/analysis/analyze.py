"""The main job: from a source to an Analysis."""

from collections.abc import Iterable
from concurrent.futures import Executor
from functools import partial

from nnvitals.analysis.layer import Layer, measure_layer
from nnvitals.analysis.result import Analysis
from nnvitals.analysis.route import choose_device
from nnvitals.analysis.run import are_stored, count_workers, met_a_fault, run_jobs
from nnvitals.analysis.scheduling.jobs import footprint
from nnvitals.analysis.summary import summarise
from nnvitals.errors import InputError
from nnvitals.sources.inventory import take_inventory
from nnvitals.sources.matrix import ConvMode, Matrix
from nnvitals.sources.options import Globs, Layouts, as_tuple, source_options
from nnvitals.spectra.extras import EXTRAS


def analyze(
    source: object,
    *,
    base: object = None,
    include: Globs = None,
    exclude: Globs = None,
    extras: str | Iterable[str] | None = None,
    conv: ConvMode = "pooled",
    layout: Layouts = None,
    split: bool = False,
    weights: str | None = None,
    revision: str | None = None,
    subfolder: str | None = None,
    stream: bool = False,
    workers: int | None = None,
    max_memory: int | str | None = None,
    device: object = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Analysis:
    """Fit a power law to the spectrum of each weight matrix in `source`, and give a verdict.

    Args:
        source: a checkpoint file or folder, a Hugging Face Hub id, a torch, Keras or Flax model, a
            mapping or pytree of arrays, or one array. It is only read.
        base: the model that `source` was trained from. For a full model, the update is analysed:
            `source` less `base`. An adapter is merged into it, and the merged weights are.
        include: glob patterns; if given, only layers whose name matches one are analysed.
        exclude: glob patterns for layers to leave out.
        extras: further metrics for each layer's `extras`: "hill", "peak", "truncated", "clipped",
            "farms", "goodness", "shuffle", "detx", "vectors", or "all".
        conv: a kernel's positions are "pooled" in one spectrum, get a row each ("slices"), or
            form one matrix with a row for each output channel ("flat").
        layout: what the axes mean where several readings fit, such as "hwio", or a mapping of
            glob patterns to such letters.
        split: give q, k and v, or gate and up, a row each where they are stored as one matrix.
        weights: the set to read in a training checkpoint, such as "ema".
        revision: a branch, tag or commit on the hub.
        subfolder: where in the repository or folder the model is.
        stream: read from the hub by byte range, and store nothing.
        workers: how many cores to use. By default all, up to 16.
        max_memory: for the layers in work, in bytes or as "4GB". By default, the machine's.
        device: "cuda", "cuda:1" or "cpu". By default the CPU, or the GPU that holds a live model.
        executor: hand the layers to this, and not to our own threads.
        progress: show a progress bar on stderr.

    >>> import numpy as np
    >>> layer = analyze(np.eye(64)).layers[0]
    >>> layer.alpha, layer.cause
    (None, 'flat spectrum: equal eigenvalues, as in an identity or orthogonal matrix')
    """
    workers = count_workers(workers)
    extras = _extras(extras)
    options = source_options(
        include=include,
        exclude=exclude,
        conv=conv,
        layout=layout,
        split=split,
        weights=weights,
        revision=revision,
        subfolder=subfolder,
        stream=stream,
    )
    if base is None:
        name, matrices, skipped, notes = take_inventory(source, options)
    else:
        from nnvitals.analysis.comparison import update

        name, matrices, skipped, notes = update.against_base(source, options, base)
    layers = run_jobs(
        partial(measure_layer, extras=extras, device=choose_device(device, matrices, executor)),
        matrices,
        workers,
        progress,
        need=_with_entries if "shuffle" in extras else footprint,
        max_memory=max_memory,
        executor=executor,
        journal_of=Layer if are_stored(source, base) else None,
    )
    if base is not None:
        layers = tuple(map(update.as_update, layers))
    if lost := sum(map(met_a_fault, layers)):
        notes += (
            f"Incomplete: a fault stopped {lost} of the layers. Run it again to finish them.",
        )
    return Analysis(
        source=name,
        notes=notes,
        summary=summarise(layers, skipped),
        layers=layers,
        skipped=tuple(skipped),
    )


def _with_entries(matrix: Matrix) -> int:
    return footprint(matrix) + 8 * matrix.N * matrix.M * matrix.rf


def _extras(given: str | Iterable[str] | None) -> list[str]:
    names, choices = as_tuple(given), [*EXTRAS, "all"]
    for name in names:
        if name not in choices:
            raise InputError(f"unknown extra {name!r}. Choose from: {', '.join(choices)}.")
    return [name for name in EXTRAS if name in names or "all" in names]
