"""From a run's checkpoints to a History."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from nnvitals.analysis.analyze import analyze
from nnvitals.analysis.history.cache import Cache, fingerprint
from nnvitals.analysis.history.checkpoints import UNFINISHED, Entry, find_run
from nnvitals.analysis.history.reading import Snapshot, take_snapshot
from nnvitals.analysis.history.result import History, PassedOver, history_of
from nnvitals.analysis.run import count_workers
from nnvitals.analysis.scheduling.progress import with_progress
from nnvitals.analysis.store import store_folder
from nnvitals.analysis.tables import counted
from nnvitals.errors import Error, InputError, InputTypeError, MissingExtraError
from nnvitals.paths import user_path
from nnvitals.sources.options import source_options


def track(
    checkpoints: object,
    *,
    base: object = None,
    cache: bool | str | os.PathLike[str] = True,
    workers: int | None = None,
    max_memory: int | str | None = None,
    progress: bool = False,
    **options: Any,
) -> History:
    """Follow each layer over the checkpoints of a run, in step order.

    Args:
        checkpoints: a run's folder, a list of sources, or a mapping of steps to sources. One that
            cannot be read, such as one still being written, is passed over.
        base: as for `analyze`: follow the updates from this model, or adapters merged into it.
        cache: reuse the results for files that have not changed. A folder says where to keep them.
        workers: how many cores to use. By default all, up to 16.
        max_memory: as for `analyze`.
        progress: show a progress bar on stderr.
        options: how to read each checkpoint, as for `analyze`: include, exclude, conv, layout,
            split, weights, revision, subfolder and stream.
    """
    workers, reading = count_workers(workers), source_options(**options)
    run = find_run(checkpoints)
    # A base in memory or on the hub can change unseen.
    setting = reading, base is None or fingerprint(base)
    store = None
    if cache and setting[1]:
        store = Cache(store_folder("track") if cache is True else user_path(cache))
    options |= {"include": reading.include, "exclude": reading.exclude}  # an iterator is used up

    def snapshot_of(entry: Entry) -> Snapshot:
        key = setting, (files := fingerprint(entry.source))
        if store and files and (known := store.get(key)):
            readings = tuple(replace(one, step=entry.step) for one in known.readings)
            return replace(known, step=entry.step, readings=readings)
        analysis = analyze(
            entry.source, base=base, workers=workers, max_memory=max_memory, **options
        )
        if fingerprint(entry.source) != files:
            raise InputError(f"{UNFINISHED}: it changed as it was read.")
        snapshot = take_snapshot(analysis, entry.step)
        # A layer without a spectrum may have met a passing fault, such as a lack of memory.
        if store and files and all(layer.eigenvalues.size for layer in analysis.layers):
            store.put(key, snapshot)
        return snapshot

    def attempt(entry: Entry) -> Snapshot | Error:
        try:
            return snapshot_of(entry)
        except (InputTypeError, MissingExtraError):
            raise
        except Error as error:
            return error

    outcomes: Iterable[Snapshot | Error] = map(attempt, run.entries)
    if progress:
        count = len(run.entries)
        outcomes = with_progress(outcomes, f"Analysing {counted(count, 'checkpoint')}.", count)
    snapshots, failures = [], []
    for entry, outcome in zip(run.entries, outcomes, strict=True):
        if isinstance(outcome, Error):
            failures.append((entry, outcome))
        else:
            snapshots.append(outcome)
    if store:
        store.trim()
    if not snapshots:
        raise failures[0][1]
    passed = [PassedOver(source=_label(entry), reason=str(error)) for entry, error in failures]
    return history_of(run.name, snapshots, run.notes, [*passed, *run.passed_over])


def _label(entry: Entry) -> str:
    named = isinstance(entry.source, str | os.PathLike)
    return str(entry.source) if named else f"step {entry.step}"
