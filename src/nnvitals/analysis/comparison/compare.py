"""From two sources to a Comparison."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from nnvitals.analysis.comparison.change import LayerChange, measure_change
from nnvitals.analysis.comparison.pairing import pair_up, refuse_bare_adapter, unfiltered
from nnvitals.analysis.comparison.result import Comparison, summarise_changes
from nnvitals.analysis.run import are_stored, count_workers, run_jobs
from nnvitals.numeric import positive_count
from nnvitals.sources.inventory import take_inventory
from nnvitals.sources.options import source_options
from nnvitals.terminal import first_of


def compare(
    before: object,
    after: object,
    *,
    base: object = None,
    rename: Mapping[str, str] | None = None,
    directions: int = 10,
    workers: int | None = None,
    max_memory: int | str | None = None,
    progress: bool = False,
    **options: Any,
) -> Comparison:
    """Pair the layers of two models by name, and measure how each has changed.

    Args:
        before: anything that `analyze` takes.
        after: the same. An adapter is merged into `before`, unless `base` is given.
        base: the model to merge adapters into, on either side.
        rename: text to replace in the names before, where they differ by more than a prefix.
        directions: how many leading singular vectors the overlap compares.
        workers: how many cores to use. By default all, up to 16.
        max_memory: as for `analyze`.
        progress: show a progress bar on stderr.
        options: how to read both sources, as for `analyze`: include, exclude, conv, layout, split,
            weights, revision, subfolder and stream.

    >>> import numpy as np
    >>> weights = np.random.default_rng(0).standard_normal((64, 32))
    >>> layer = compare(weights, 1.5 * weights).layers[0]
    >>> round(layer.distance, 9), round(layer.cka, 9), layer.significant
    (0.5, 1.0, False)
    """
    directions = positive_count(directions, "directions")
    workers, reading = count_workers(workers), source_options(**options)
    old = take_inventory(before, unfiltered(reading), base)
    refuse_bare_adapter(old)
    new = take_inventory(after, unfiltered(reading), before if base is None else base)
    pairing = pair_up(old, new, reading, rename)
    measure = partial(measure_change, directions=directions)
    layers = run_jobs(
        measure,
        pairing.pairs,
        workers,
        progress,
        max_memory=max_memory,
        journal_of=LayerChange if are_stored(before, after, base) else None,
    )
    return Comparison(
        before=old.source,
        after=new.source,
        notes=(
            *(f"Before: {note}" for note in old.notes),
            *(f"After: {note}" for note in new.notes),
            *pairing.notes,
            *_reordered(layers),
        ),
        summary=summarise_changes(layers),
        layers=layers,
        reshaped=tuple(pairing.reshaped),
        unpaired=tuple(pairing.unpaired),
        skipped=(*new.skipped, *pairing.unread_before, *pairing.filtered),
    )


def _reordered(layers: tuple[LayerChange, ...]) -> list[str]:
    names = [layer.name for layer in layers if layer.reordered]
    return [f"Stored in another order, and brought into line: {first_of(names)}."] if names else []
