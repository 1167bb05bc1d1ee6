"""Applying an edit to each layer of a model, and leaving every other tensor as it is."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from nnvitals.analysis.layer import cause_of
from nnvitals.analysis.run import count_workers, run_jobs
from nnvitals.analysis.summary import AVERAGED_ROLES
from nnvitals.analysis.tables import align, by_reason, counted, join_sections, number
from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.sources.containers.arrays import ArrayReader
from nnvitals.sources.decoding.numbers import Array
from nnvitals.sources.inventory import Inventory, take_inventory
from nnvitals.sources.layout.arrange import arrange
from nnvitals.sources.matrix import Matrix
from nnvitals.sources.options import source_options
from nnvitals.sources.tensor import Tensor
from nnvitals.terminal import plain
from nnvitals.training.editing import tensors as stored
from nnvitals.training.editing.writer import Slot, check_output, writing

# Given a layer and its values: new values of the same shape, and how many things it removed.
# An InputError leaves the layer alone, and says why.
Edit = Callable[[Matrix, Floats], tuple[Floats, int]]


@dataclass(frozen=True, kw_only=True)
class LayerEdit:
    name: str
    removed: int = 0  # singular values, or traps
    distance: float = 0  # the size of the change, as a share of the layer's
    cause: str | None = None  # why the layer was left alone


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Edited:
    """New weights, and what was done to each layer. `weights` is None if they went to a file."""

    layers: tuple[LayerEdit, ...]
    weights: Any = field(default=None)

    def __repr__(self) -> str:
        rows = [
            [plain(layer.name), str(layer.removed), number(layer.distance, "#.3g")]
            for layer in self.layers
            if not layer.cause
        ]
        left = [(layer.cause, layer.name) for layer in self.layers if layer.cause]
        return join_sections(
            [
                [f"Edited {len(rows):,} of {counted(len(self.layers), 'layer')}"],
                align([["layer", "removed", "distance"], *rows], {0}) if rows else [],
                by_reason("Left alone", left),
            ]
        )


@dataclass(frozen=True)
class _Job:
    """One stored tensor, with the layers in it. Tied tensors share a job."""

    tensors: list[Tensor]
    matrices: list[Matrix]
    N: int
    M: int
    rf: int
    slots: tuple[Slot, ...] = ()

    @property
    def name(self) -> str:
        return self.tensors[0].name

    @property
    def held_bytes(self) -> int:
        """The tensor and its edited copy, in float64."""
        return 16 * self.tensors[0].size


def edit_model(
    edit: Edit,
    source: object,
    output: str | os.PathLike[str] | None,
    workers: int | None,
    options: dict[str, Any],
) -> Edited:
    if unsupported := options.keys() & {"conv", "split"}:
        raise InputError(f"an edit works on whole layers, so it takes no {min(unsupported)}.")
    target = None if output is None else check_output(output)
    workers, reading = count_workers(workers), source_options(**options)
    inventory = take_inventory(source, reading)
    tensors = stored.list_tensors(source, reading)
    wanted = [m for m in inventory.matrices if reading.include or m.role in AVERAGED_ROLES]
    jobs = _jobs([m for m in wanted if not m.scheme], inventory, tensors)
    in_jobs = {tensor.name for job in jobs for tensor in job.tensors}
    others = [tensor for tensor in tensors if tensor.name not in in_jobs]

    weights = None
    if target:
        with writing(target, tensors) as slots:
            jobs = [replace(job, slots=tuple(slots[t.name] for t in job.tensors)) for job in jobs]
            results = run_jobs(partial(_run, edit), jobs, workers)
            for tensor in others:
                slots[tensor.name].fill(stored.read(tensor))
    else:
        results = run_jobs(partial(_run, edit), jobs, workers)
        new = {tensor.name: stored.like(tensor, stored.read(tensor).copy()) for tensor in others}
        for job, (values, _) in zip(jobs, results, strict=True):
            new |= {tensor.name: stored.like(tensor, values) for tensor in job.tensors}
        weights = stored.arranged_like(
            source, {tensor.name: new[tensor.name] for tensor in tensors}
        )

    done = {layer.name: layer for _, layers in results for layer in layers}
    return Edited(
        layers=tuple(done.get(m.name) or _left(m) for m in inventory.matrices), weights=weights
    )


def _left(matrix: Matrix) -> LayerEdit:
    if matrix.scheme:
        return LayerEdit(name=matrix.name, cause=f"stored as {matrix.scheme}, not as plain weights")
    return LayerEdit(name=matrix.name, cause=f"{matrix.role}: name it in include to edit it")


def _jobs(matrices: list[Matrix], inventory: Inventory, tensors: list[Tensor]) -> list[_Job]:
    parts, tied = defaultdict(list), defaultdict(list)
    for matrix in matrices:
        parts[matrix.tensor].append(matrix)
    by_name = {tensor.stored_name: tensor for tensor in tensors}
    for tensor in tensors:
        tied[tensor.storage or tensor.name].append(tensor)
    return [
        _Job(
            tied[by_name[name].storage or by_name[name].name],
            ms,
            ms[0].N,
            ms[0].M,
            ms[0].rf * len(ms),
        )
        for name, ms in parts.items()
    ]


def _run(edit: Edit, job: _Job) -> tuple[Any, list[LayerEdit]]:
    tensor = job.tensors[0]
    values = stored.read(tensor).copy()
    layers = [_edit_layer(edit, matrix, tensor, values) for matrix in job.matrices]
    for slot in job.slots:
        slot.fill(values)
    return None if job.slots else values, layers


def _edit_layer(edit: Edit, matrix: Matrix, tensor: Tensor, values: Array) -> LayerEdit:
    """Change one layer within `values`, a copy of its tensor."""
    try:
        places, flat = _places(matrix, tensor), values.reshape(-1)
        old = flat[places].astype(np.float64).reshape(matrix.shape)
        new, removed = edit(in_memory(matrix, old), old)
        distance = float(np.linalg.norm(new - old) / np.linalg.norm(old))
        flat[places] = stored.narrowed(new, values.dtype).ravel()
    except Exception as error:  # one bad tensor never ends a run
        return LayerEdit(name=matrix.name, cause=cause_of(error))
    return LayerEdit(name=matrix.name, removed=removed, distance=distance)


def in_memory(matrix: Matrix, values: Floats) -> Matrix:
    return replace(matrix, reader=ArrayReader(values), scattered=False)


def _places(matrix: Matrix, tensor: Tensor) -> slice | Array:
    """Find where a layer's entries are stored, by arranging their indices as it was arranged."""
    if matrix.axes.rstrip("khwd") == "oi" or matrix.axes == "io":
        return slice(None)
    if len(matrix.axes) != len(tensor.shape):
        raise InputError("stacked within one axis, which cannot be edited")
    indices = np.arange(tensor.size, dtype=np.min_scalar_type(-tensor.size)).reshape(tensor.shape)
    parts = arrange(replace(tensor, reader=ArrayReader(indices)), matrix.axes)
    part = next(part for label, part in parts if matrix.name.endswith(label))
    return part.reader.rows(0, part.shape[0]).ravel()
