"""Accounting for every tensor: matrices to analyse, an alias, or skipped with a reason."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from nnvitals.errors import InputError
from nnvitals.sources import limits
from nnvitals.sources.containers.arrays import LONE_ARRAY
from nnvitals.sources.layout.arrange import arrange, count_parts, part_shape
from nnvitals.sources.layout.axes import Evidence, stated_axes, unknown
from nnvitals.sources.layout.fused import FUSED, split_fused
from nnvitals.sources.layout.not_layers import not_a_layer, untrained_state
from nnvitals.sources.layout.roles import assign_roles
from nnvitals.sources.matrix import Matrix
from nnvitals.sources.options import SourceOptions
from nnvitals.sources.tensor import Listing, Role, Tensor, some
from nnvitals.sources.weights import list_weights

VECTOR = "vector or scalar, such as a bias or a normalisation gain"
FILTERED = "left out by a filter"


@dataclass(frozen=True, kw_only=True)
class Skipped:
    """A tensor that has no row of its own among the layers."""

    name: str
    tensor: str = ""  # its name in the source
    reason: str
    shape: tuple[int, ...]
    dtype: str
    parameters: int  # what it adds to the model's count: 0 for aliases, masks and other state
    alias_of: str | None = None


class Inventory(NamedTuple):
    """Every tensor of a source is behind one or more of `matrices`, or in `skipped`."""

    source: str
    matrices: list[Matrix]
    skipped: list[Skipped]
    notes: tuple[str, ...]


class _Entry(NamedTuple):
    """A whole tensor, or one of the matrices that it is cut into."""

    name: str
    part: str  # what its name adds to that of the whole tensor
    tensor: Tensor
    reason: str | None = None
    counts: bool = True  # as parameters of the model
    role: Role = "dense"


def take_inventory(source: object, options: SourceOptions, base: object = None) -> Inventory:
    """List a source's matrices and skipped tensors, both in natural order, from its headers.

    If `source` is an adapter, `base` is the model to merge it into. Otherwise it is not read.
    """
    listing = list_weights(source, options, base)
    if not listing.tensors:
        raise InputError(f"{listing.source} is empty: it holds no tensors.")
    entries, notes = _lay_out(listing, options.layouts, options.split)
    if options.include or options.exclude:
        entries = _filter(entries, options.include, options.exclude)
    matrices, skipped = _sort_out(entries)
    if listing.source == LONE_ARRAY and not matrices:
        raise InputError(
            f"cannot analyse this array of shape {skipped[0].shape}: {skipped[0].reason}. "
            "Pass a floating-point matrix, or a kernel of shape (out, in, *kernel)."
        )
    views = [view for matrix in matrices for view in matrix.views(options.conv)]
    return Inventory(listing.source, views, skipped, (*listing.notes, *notes))


def _sort_out(entries: list[_Entry]) -> tuple[list[Matrix], list[Skipped]]:
    matrices, skipped = [], []
    owners: dict[Hashable, str] = {}
    # Of tied tensors the first in the model's own order is kept, unless it is skipped anyway.
    for entry in sorted(entries, key=lambda entry: (bool(entry.reason), bool(entry.tensor.aside))):
        name, tensor = entry.name, entry.tensor
        shared = tensor.storage and tensor.size and not tensor.aside
        owner = owners.setdefault((tensor.storage, entry.part), name) if shared else name
        if owner == name and not entry.reason:
            read = tensor.reader, tensor.stored_name, tensor.scheme, tensor.scattered, tensor.rank
            axes = str(tensor.axes)
            matrices.append(Matrix(name, entry.role, tensor.shape, tensor.dtype, *read, axes))
            continue
        skipped.append(
            Skipped(
                name=name,
                tensor=tensor.stored_name,
                reason=str(entry.reason) if owner == name else f"alias of {owner} (tied weight)",
                shape=tensor.shape,
                dtype=tensor.dtype,
                parameters=tensor.size if owner == name and entry.counts else 0,
                alias_of=None if owner == name else owner,
            )
        )
    return sorted(matrices, key=_natural_order), sorted(skipped, key=_natural_order)


def _lay_out(
    listing: Listing, layouts: Mapping[str, str], split: bool
) -> tuple[list[_Entry], list[str]]:
    names = _layer_names(listing.tensors)
    evidence = Evidence([tensor for tensor in listing.tensors if not tensor.aside])
    judged = [_judge(names[t.name], t, evidence, layouts) for t in listing.tensors]
    weights = [entry.tensor for entry in judged if not entry.reason]
    for glob, axes in layouts.items():
        if not any(stated_axes(tensor, {glob: axes}) for tensor in weights):
            raise InputError(
                f"the layout {axes!r} fits no weight: none has {len(axes)} axes and a name that "
                f"matches {glob!r}. Check both."
            )
    if sum(count_parts(t.shape, str(t.axes)) for t in weights) > limits.MATRICES:
        raise InputError(f"{listing.source} has over {limits.MATRICES:,} matrices, the limit.")

    as_parts = [
        replace(t, shape=part_shape(t.shape, str(t.axes))) if len(t.shape) > 2 else t
        for t in weights
    ]
    roles = iter(assign_roles(as_parts, names))
    entries, whole = [], []
    for entry in judged:
        if entry.reason:
            entries.append(entry)
            continue
        tensor, role = entry.tensor, next(roles)
        parts = arrange(tensor, str(tensor.axes))
        if split and FUSED.search(tensor.name):
            stated = stated_axes(tensor, layouts)
            if pieces := split_fused(parts, listing.config(tensor.name), stated):
                parts = pieces
            else:
                whole.append(entry.name)
        entries += [_Entry(entry.name + label, label, part, role=role) for label, part in parts]
    _check_unique([entry.name for entry in entries])
    note = (
        f"Not split: {some(whole)}. config.json names no architecture whose arrangement is known, "
        "or the matrix is square and needs --layout to say which side is its outputs."
    )
    return entries, [note] if whole else []


def _judge(name: str, tensor: Tensor, evidence: Evidence, layouts: Mapping[str, str]) -> _Entry:
    """Find the reason to skip a tensor or, if there is none, its axes."""
    if state := tensor.aside or (untrained_state(tensor) if tensor.dtype else tensor.problem):
        return _Entry(name, "", tensor, state, counts=False)
    if len(tensor.shape) < 2:
        return _Entry(name, "", tensor, VECTOR)
    if reason := tensor.problem or not_a_layer(tensor):
        return _Entry(name, "", tensor, reason)
    if evidence.is_gain(tensor):
        return _Entry(name, "", tensor, "normalisation gain")
    if stated := not tensor.rank and stated_axes(tensor, layouts):
        return _Entry(name, "", replace(tensor, axes=stated))
    if laid_out := evidence.lay_out(tensor):
        return _Entry(name, "", laid_out)
    return _Entry(name, "", tensor, unknown(tensor))


def _layer_names(tensors: list[Tensor]) -> dict[str, str]:
    """Drop a trailing ".weight" from each name, unless another tensor has the shorter name."""
    _check_unique([tensor.name for tensor in tensors])
    short = {tensor.name: tensor.name.removesuffix(".weight") for tensor in tensors}
    return {name: name if short[name] in short else short[name] for name in short}


def _check_unique(names: list[str]) -> None:
    [(commonest, count)] = Counter(names).most_common(1)
    if count > 1:
        raise InputError(f"{count} tensors are named {commonest!r}. Give each its own name.")


def _filter(entries: list[_Entry], include: Sequence[str], exclude: Sequence[str]) -> list[_Entry]:
    def matches(entry: _Entry, patterns: Sequence[str]) -> bool:
        whole = entry.name.removesuffix(entry.part)
        names = {entry.name, whole, entry.tensor.name, entry.tensor.stored_name}
        return any(fnmatchcase(name, glob) for name in names for glob in patterns)

    def unwanted(entry: _Entry) -> bool:
        return bool(include and not matches(entry, include)) or matches(entry, exclude)

    weights = [entry for entry in entries if not entry.reason]
    entries = [e._replace(reason=FILTERED) if not e.reason and unwanted(e) else e for e in entries]
    if weights and all(entry.reason for entry in entries):
        given = ", ".join(map(repr, [*include, *exclude]))
        raise InputError(
            f"no layer passes the filters {given}. A pattern must match a whole name, such as "
            f"{weights[0].name!r}; * stands for any text."
        )
    return entries


def _natural_order(item: Matrix | Skipped) -> list[tuple[int, str]]:
    """Compare runs of digits as numbers, so that block 2 comes before block 10."""
    parts = enumerate(re.split(r"([0-9]+)", item.name))
    return [(len(part.lstrip("0")), part.lstrip("0")) if i % 2 else (0, part) for i, part in parts]
