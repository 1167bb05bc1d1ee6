"""How a source is to be read. Every job that takes a source shares these options."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from nnvitals.errors import InputError, InputTypeError
from nnvitals.sources.layout.axes import parse_layouts
from nnvitals.sources.matrix import CONV_MODES, ConvMode

Globs = str | Iterable[str] | None
Layouts = str | Mapping[str, str] | None


@dataclass(frozen=True)
class SourceOptions:
    """The checked form of the options that `analyze` describes."""

    include: tuple[str, ...]
    exclude: tuple[str, ...]
    conv: ConvMode
    layouts: dict[str, str]  # axes, by glob pattern
    split: bool
    weights: str | None
    revision: str | None
    subfolder: str | None
    stream: bool


def source_options(
    *,
    include: Globs = None,
    exclude: Globs = None,
    conv: ConvMode = "pooled",
    layout: Layouts = None,
    split: bool = False,
    weights: str | None = None,
    revision: str | None = None,
    subfolder: str | None = None,
    stream: bool = False,
) -> SourceOptions:
    if conv not in CONV_MODES:
        raise InputError(f"unknown conv {conv!r}. Choose from: {', '.join(CONV_MODES)}.")
    for option, name in {"weights": weights, "revision": revision, "subfolder": subfolder}.items():
        if not isinstance(name, str | None):
            raise InputTypeError(f"{option} takes a name, as a string; got {name!r}.")
    filters = _globs(include, "include"), _globs(exclude, "exclude")
    layouts = parse_layouts(layout)
    return SourceOptions(*filters, conv, layouts, split, weights, revision, subfolder, stream)


def as_tuple(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """An option that takes several names also takes one, or None."""
    if given is None:
        return ()
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _globs(given: Globs, option: str) -> tuple[str, ...]:
    globs = as_tuple(given)
    if not all(isinstance(glob, str) for glob in globs):
        raise InputTypeError(f"{option} takes glob patterns, such as '*.attn.*'; got {given!r}.")
    return globs
