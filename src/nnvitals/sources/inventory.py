"""Accounting for every tensor: a matrix to analyse, an alias, or skipped with a reason."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from nnvitals.errors import InputError
from nnvitals.sources.decoding import Decoder
from nnvitals.sources.layout import Layouts, untrained_state
from nnvitals.sources.matrix import Matrix
from nnvitals.sources.roles import assign_roles
from nnvitals.sources.tensor import Listing, Tensor

VECTOR = "vector or scalar, such as a bias or a normalisation gain"
FILTERED = "left out by a filter"


@dataclass(frozen=True, kw_only=True)
class Skipped:
    """A tensor that has no row of its own among the layers."""

    name: str
    reason: str
    shape: tuple[int, ...]
    dtype: str
    parameters: int  # what it adds to the model's count: 0 for aliases, masks and other state
    alias_of: str | None = None


def take_inventory(
    listing: Listing, include: Sequence[str], exclude: Sequence[str]
) -> tuple[list[Matrix], list[Skipped]]:
    """Split a listing into matrices and skipped tensors, both in natural order."""
    tensors = listing.tensors
    if not tensors:
        raise InputError(f"{listing.source} is empty: it holds no tensors.")
    names = _layer_names(tensors)
    decoder, layouts = Decoder(tensors), Layouts(tensors)
    reasons, counts = {}, {}
    for tensor in tensors:
        reasons[tensor.name], counts[tensor.name] = _judge(tensor, decoder, layouts)
    weights = [tensor for tensor in tensors if not reasons[tensor.name]]
    roles = dict(zip((w.name for w in weights), assign_roles(weights, names), strict=True))
    if include or exclude:
        reasons |= dict.fromkeys(_filtered_out(weights, names, include, exclude), FILTERED)

    matrices, skipped = [], []
    owners: dict[Hashable, str] = {}
    # Of tied tensors the first in the model's own order is kept, unless it is skipped anyway.
    for tensor in sorted(tensors, key=lambda tensor: bool(reasons[tensor.name])):
        name, reason = names[tensor.name], reasons[tensor.name]
        owner = owners.setdefault(tensor.storage, name) if tensor.storage and tensor.size else name
        if owner == name and not reason and tensor.reader:
            role = roles[tensor.name]
            matrices.append(Matrix(name, role, tensor.shape, tensor.dtype, tensor.reader))
            continue
        skipped.append(
            Skipped(
                name=name,
                reason=str(reason) if owner == name else f"alias of {owner} (tied weight)",
                shape=tensor.shape,
                dtype=tensor.dtype,
                parameters=counts[tensor.name] if owner == name else 0,
                alias_of=None if owner == name else owner,
            )
        )
    return sorted(matrices, key=_natural_order), sorted(skipped, key=_natural_order)


def _judge(tensor: Tensor, decoder: Decoder, layouts: Layouts) -> tuple[str | None, int]:
    """Return the reason to skip a tensor, if any, and how many parameters it holds."""
    if not tensor.dtype:
        return tensor.problem, 0
    if state := untrained_state(tensor):
        return state, 0
    if decoder.describes_quantisation(tensor):
        return "scale or other data of a quantised layer", 0
    if len(tensor.shape) < 2:
        return VECTOR, tensor.size
    reason = tensor.problem or decoder.obstacle(tensor) or layouts.obstacle(tensor)
    return reason, tensor.size


def _layer_names(tensors: list[Tensor]) -> dict[str, str]:
    """Drop a trailing ".weight" from each name, unless another tensor has the shorter name."""
    stored = Counter(tensor.name for tensor in tensors)
    [(commonest, count)] = stored.most_common(1)
    if count > 1:
        raise InputError(f"{count} tensors are named {commonest!r}. Give each its own name.")
    short = {name: name.removesuffix(".weight") for name in stored}
    return {name: name if short[name] in stored else short[name] for name in stored}


def _filtered_out(
    weights: list[Tensor], names: dict[str, str], include: Sequence[str], exclude: Sequence[str]
) -> list[str]:
    def matches(stored: str, patterns: Sequence[str]) -> bool:
        return any(fnmatchcase(name, glob) for name in (stored, names[stored]) for glob in patterns)

    unwanted = [
        tensor.name
        for tensor in weights
        if (include and not matches(tensor.name, include)) or matches(tensor.name, exclude)
    ]
    if weights and len(unwanted) == len(weights):
        given = ", ".join(map(repr, [*include, *exclude]))
        raise InputError(
            f"no layer passes the filters {given}. A pattern must match a whole name, such as "
            f"{names[weights[0].name]!r}; * stands for any text."
        )
    return unwanted


def _natural_order(item: Matrix | Skipped) -> list[tuple[int, str]]:
    """Compare runs of digits as numbers, so that block 2 comes before block 10."""
    parts = enumerate(re.split(r"([0-9]+)", item.name))
    return [(len(part.lstrip("0")), part.lstrip("0")) if i % 2 else (0, part) for i, part in parts]
