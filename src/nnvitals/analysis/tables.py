"""The pieces that every result prints with. A section is a list of lines."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nnvitals.terminal import plain

NO_VALUE = "-"


def join_sections(sections: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(map(plain, lines)) for lines in sections if lines)


def align(rows: list[list[str]], text_columns: set[int]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [str.ljust if i in text_columns else str.rjust for i in range(len(widths))]
    return [
        "  ".join(
            pad(cell, width) for pad, cell, width in zip(sides, row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def by_reason(title: str, entries: list[tuple[str, str]]) -> list[str]:
    """Group (reason, name) entries."""
    groups = defaultdict(list)
    for reason, name in entries:
        groups[reason].append(name)
    lines = [f"  {reason} ({first_of(names)})" for reason, names in groups.items()]
    return [f"{title}:", *lines] if lines else []


def first_of(names: Sequence[str], shown: int = 1) -> str:
    more = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {more:,} more" if more > 0 else "")


def number(value: float | str | None, style: str) -> str:
    return NO_VALUE if value is None else format(value, style)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
