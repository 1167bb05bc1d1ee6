"""Keeping users' text harmless where it is printed, and within the terminal's width."""

import textwrap
from collections.abc import Sequence
from unicodedata import east_asian_width

WIDTH = 80


def plain(text: str) -> str:
    """Spell out control characters, so that a name cannot drive the terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def columns_in(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(c) in "WF") for c in text)


def wrapped(line: str) -> list[str]:
    """Break a long line, and indent what follows the break."""
    lines, width = [line], WIDTH
    indent = line[: min(len(line) - len(line.lstrip(" ")), 8)] + "  "
    while max(map(columns_in, lines), default=0) > WIDTH:  # again only for wide characters
        lines = textwrap.wrap(line, width, subsequent_indent=indent, break_on_hyphens=False)
        width -= 4
    return lines


def first_of(names: Sequence[str], shown: int = 1) -> str:
    more = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {more:,} more" if more > 0 else "")


def shortened(text: str, width: int) -> str:
    """Cut out the middle, since names and paths tend to differ at their ends."""
    if len(text) <= width:
        return text
    head = (width - 3) // 3
    return f"{text[:head]}...{text[len(text) - (width - 3 - head) :]}"
