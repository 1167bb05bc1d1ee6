"""The pieces that every result prints with. A section is a list of lines."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeVar

from nnvitals.analysis.kinds import by_kind
from nnvitals.terminal import WIDTH, columns_in, first_of, plain, wrapped

NO_VALUE = "-"
BY_KIND = "Medians by kind of layer. --full, or .text(full=True), lists every layer."
_MANY_LAYERS = 60  # beyond which a table has one row for each kind
_LONG = 24  # lines, beyond which a list is cut short
_LEAST_NAME = 12  # columns


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_Layer = TypeVar("_Layer", bound=_Named)


def join_sections(sections: Iterable[Sequence[str]]) -> str:
    return "\n\n".join(
        "\n".join(part for line in lines for part in wrapped(plain(line)))
        for lines in sections
        if lines
    )


def align(rows: list[list[str]], text_columns: set[int], spare: Sequence[int] = ()) -> list[str]:
    """Fit a table to the terminal.

    The `spare` columns go first, in that order. Then a long name gets a line to itself, and the
    columns that still do not fit go into a second table.
    """
    rows = [list(map(plain, row)) for row in rows]
    widths = [max(map(columns_in, column)) for column in zip(*rows, strict=True)]
    kept = list(range(1, len(widths)))

    def room(columns: list[int]) -> int:
        return WIDTH - sum(widths[i] + 2 for i in columns)

    for column in spare:
        if room(kept) < widths[0]:
            kept.remove(column)
    parts: list[list[int]] = [[]]
    for column in kept:
        if parts[-1] and room([*parts[-1], column]) < min(widths[0], _LEAST_NAME):
            parts.append([])
        parts[-1].append(column)

    def pad(cell: str, column: int, width: int) -> str:
        space = " " * (width - columns_in(cell))
        return cell + space if column in text_columns else space + cell

    lines: list[str] = []
    for part in parts:
        first = min(widths[0], room(part))
        lines += [""] * bool(lines)
        for name, *rest in rows:
            alone = columns_in(name) > first
            cells = [
                pad("" if alone else name, 0, first),
                *(pad(rest[i - 1], i, widths[i]) for i in part),
            ]
            lines += [name] * alone + ["  ".join(cells).rstrip()]
    return lines


def kinds_of(layers: Sequence[_Layer], full: bool) -> list[tuple[str, list[_Layer]]]:
    """The layers of a long model by kind. Nothing if each layer is to have its own row."""
    kinds = (
        by_kind([layer.name for layer in layers]) if len(layers) > _MANY_LAYERS and not full else {}
    )
    if 3 * len(kinds) > 2 * len(layers):
        return []
    return [
        (kind if group[1:] else layers[group[0]].name, [layers[i] for i in group])
        for kind, group in kinds.items()
    ]


def rows_of(layers: Sequence[_Layer], full: bool) -> list[tuple[str, list[_Layer]]]:
    return kinds_of(layers, full) or [(layer.name, [layer]) for layer in layers]


def median(values: Iterable[Any], style: str) -> str:
    known = [value for value in values if value is not None]
    if len(known) > 1 and all(isinstance(value, float) for value in known):
        return number(statistics.median(known), style)
    return number(statistics.median_low(known) if known else None, style)


def commonest(verdicts: Iterable[str]) -> str:
    [(verdict, count)] = Counter(verdicts).most_common(1)
    return f"{count:,} {verdict}"


def by_reason(title: str, entries: list[tuple[str, str]]) -> list[str]:
    """Group (reason, name) entries."""
    groups = defaultdict(list)
    for reason, name in entries:
        groups[reason].append(name)
    lines = []
    for reason, names in groups.items():
        line = f"  {reason} ({first_of(names)})"
        lines += [line] if len(line) <= WIDTH else [f"  {reason}", f"    ({first_of(names)})"]
    return [f"{title}:", *lines] if lines else []


def listed(title: str, entries: Sequence[str], full: bool) -> list[str]:
    if len(entries) > _LONG and not full:
        entries = [
            *entries[: _LONG // 2],
            f"and {len(entries) - _LONG // 2:,} more, which --full lists",
        ]
    return [f"{title}:", *(f"  {entry}" for entry in entries)] if entries else []


def number(value: float | str | None, style: str) -> str:
    return NO_VALUE if value is None else format(value, style)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
