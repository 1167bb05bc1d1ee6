"""Accounting for every layer of two models: paired, reshaped or unpaired."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from nnvitals.analysis.comparison.names import match_names
from nnvitals.analysis.scheduling.jobs import footprint
from nnvitals.errors import InputError, InputTypeError
from nnvitals.sources.inventory import FILTERED, Inventory, Skipped
from nnvitals.sources.matrix import Matrix
from nnvitals.sources.options import SourceOptions
from nnvitals.sources.tensor import Shape


@dataclass(frozen=True)
class Pair:
    """One layer in both models. `alignment` brings its two matrices into the same order."""

    before: Matrix
    after: Matrix
    gguf_side: str | None = None

    @property
    def converted(self) -> bool:
        """Whether the two come from formats that may order the same weights differently."""
        a, b = self.before, self.after
        return bool(self.gguf_side) or (a.axes, a.scheme) != (b.axes, b.scheme)

    @property
    def fits(self) -> bool:
        a, b = self.before.stored_shape, self.after.stored_shape
        return a == b or (self.converted and len(a) == 2 and a == b[::-1])

    @property
    def N(self) -> int:
        return self.after.N

    @property
    def M(self) -> int:
        return self.after.M

    @property
    def rf(self) -> int:
        return self.after.rf

    @property
    def name(self) -> str:
        return self.after.name

    @property
    def held_bytes(self) -> int:
        """Beside one matrix's needs come those of the other, and of their difference."""
        return self.after.held_bytes + 2 * footprint(self.before)


@dataclass(frozen=True, kw_only=True)
class Unpaired:
    """A layer of one model that has no partner in the other."""

    name: str
    side: str  # "before" or "after"
    role: str
    shape: tuple[int, ...]
    reason: str


@dataclass(frozen=True, kw_only=True)
class Reshaped:
    """A layer that both models have, in different shapes."""

    name: str
    name_before: str
    shape_before: tuple[int, ...]
    shape_after: tuple[int, ...]


class Pairing(NamedTuple):
    pairs: list[Pair]
    unpaired: list[Unpaired]
    reshaped: list[Reshaped]
    filtered: list[Skipped]
    notes: list[str]
    unread_before: list[Skipped]  # matrices that cannot be analysed, and that only it has


def unfiltered(options: SourceOptions) -> SourceOptions:
    """Filters apply after pairing, since a pattern may fit only one model's names."""
    return replace(options, include=(), exclude=())


def refuse_bare_adapter(inventory: Inventory) -> None:
    if any(matrix.rank for matrix in inventory.matrices):
        raise InputError(
            f"{inventory.source} is an adapter, and has no weights of its own to start from. Use "
            "`nnvitals compare` with --base, the model that it was trained on."
        )


def pair_up(
    before: Inventory,
    after: Inventory,
    options: SourceOptions,
    rename: Mapping[str, str] | None = None,
) -> Pairing:
    if rename is not None and not (
        isinstance(rename, Mapping) and all(type(a) is type(b) is str for a, b in rename.items())
    ):
        raise InputTypeError(f"rename takes a mapping of old text to new text; got {rename!r}.")
    old, new = _Side("before", before), _Side("after", after)
    before_of, notes, gguf_side = match_names(old.shapes, new.shapes, rename or {})
    result = Pairing([], [], [], [], notes, [])

    def wanted(*matrices: Matrix) -> bool:
        if not (passes := _passes(options, matrices)):
            result.filtered.append(as_skipped(matrices[-1], FILTERED))
        return passes

    for a, b in _matched(old, new, before_of):
        if not wanted(a, b):
            continue
        if (pair := Pair(a, b, gguf_side)).fits:
            result.pairs.append(pair)
        else:
            shapes = {"shape_before": a.stored_shape, "shape_after": b.stored_shape}
            result.reshaped.append(Reshaped(name=b.name, name_before=a.name, **shapes))
    after_of = {a: b for b, a in before_of.items()}
    for side, other, partner_of in (old, new, after_of), (new, old, before_of):
        for matrix in filter(wanted, side.alone.values()):
            skipped = other.skipped.get(partner_of.get(matrix.name))
            reason = f"skipped {other.label}: {skipped.reason}" if skipped else f"only {side.label}"
            about = {"name": matrix.name, "side": side.label, "role": matrix.role}
            result.unpaired.append(Unpaired(**about, shape=matrix.shape, reason=reason))
    result.unread_before.extend(one for name, one in old.skipped.items() if name not in after_of)
    if result.filtered and not (result.pairs or result.unpaired or result.reshaped):
        given = ", ".join(map(repr, [*options.include, *options.exclude]))
        raise InputError(
            f"no layer passes the filters {given}. A pattern must match a whole name in either "
            f"model, such as {result.filtered[0].name!r}; * stands for any text."
        )
    return result


def as_skipped(matrix: Matrix, reason: str) -> Skipped:
    return Skipped(
        name=matrix.name,
        tensor=matrix.tensor,
        reason=reason,
        shape=matrix.shape,
        dtype=matrix.dtype,
        parameters=matrix.N * matrix.M * matrix.rf,
    )


class _Side:
    """One model's layers by name. A tied weight goes by each of its names."""

    def __init__(self, label: str, inventory: Inventory) -> None:
        self.label = label
        self.alone = {matrix.name: matrix for matrix in inventory.matrices}
        self.matrices = dict(self.alone)
        self.skipped: dict[str | None, Skipped] = {}
        self.shapes: dict[str, Shape] = {name: m.shape for name, m in self.alone.items()}
        for tensor in inventory.skipped:
            if tensor.alias_of in self.alone:
                self.matrices[tensor.name] = self.alone[tensor.alias_of]
            elif len(tensor.shape) > 1 and tensor.parameters:
                self.skipped[tensor.name] = tensor
            else:
                continue
            self.shapes[tensor.name] = tensor.shape


def _matched(old: _Side, new: _Side, before_of: dict[str, str]) -> list[tuple[Matrix, Matrix]]:
    """Return each two matrices that share a name, once, and strike them from those alone."""
    found: dict[tuple[str, str], tuple[Matrix, Matrix]] = {}
    for name, b in new.matrices.items():
        if name in before_of and (a := old.matrices.get(before_of[name])):
            named = replace(a, name=before_of[name]), replace(b, name=name)
            found.setdefault((a.name, b.name), named)
            old.alone.pop(a.name, None)
            new.alone.pop(b.name, None)
    return list(found.values())


def _passes(options: SourceOptions, matrices: tuple[Matrix, ...]) -> bool:
    names = [
        name for m in matrices for name in (m.name, m.tensor, m.tensor.removesuffix(".weight"))
    ]

    def matches(globs: tuple[str, ...]) -> bool:
        return any(fnmatchcase(name, glob) for name in names for glob in globs)

    return (not options.include or matches(options.include)) and not matches(options.exclude)
