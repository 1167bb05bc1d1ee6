"""What a page is made of. All of it is plain text, which the templates escape."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from nnvitals.report.pictures.chart import Picture
from nnvitals.spectra.verdict import VERDICTS

NO_VALUE = "\N{EN DASH}"


class Term(NamedTuple):
    """A figure or a word, and what it means."""

    value: str
    name: str
    meaning: str


class Look(NamedTuple):
    """Rows that deserve a look, and why."""

    verdict: str  # whose symbol it has
    heading: str
    text: str
    rows: Sequence[tuple[int, str]]  # each one's position, and its figure


class Figure(NamedTuple):
    picture: Picture
    caption: str


class Column(NamedTuple):
    title: str
    meaning: str
    read: str | Callable[[Any], Any]  # an attribute of the row's record, or a function of it
    style: str | Callable[[Any], str] = ""  # a format; none for text
    place: str = "wide"  # "always", on "wide" screens, or only in the "detail"

    def cell(self, record: object) -> tuple[str, object]:
        """The text, and the value to sort by."""
        value = (attrgetter(self.read) if isinstance(self.read, str) else self.read)(record)
        if value is None:
            return NO_VALUE, None
        text = format(value, self.style) if isinstance(self.style, str) else self.style(value)
        return text, value


class Row(NamedTuple):
    name: str
    verdict: str
    explanation: str
    record: object


class Listing(NamedTuple):
    title: str
    text: str
    groups: dict[str, list[str]]  # names by reason


@dataclass(frozen=True, kw_only=True)
class Page:
    kind: str
    title: str
    finding: str
    notes: Sequence[str]
    stats: Sequence[Term]
    tally: Sequence[Term] = ()  # how many rows got each verdict
    looks: Sequence[Look] = ()
    figures: Sequence[Figure]
    paired: bool = False  # the figures are narrow, and stand side by side
    noun: str = "layer"  # what a row is
    verdict_title: str = "verdict"
    columns: Sequence[Column]
    rows: Sequence[Row]
    pictures_of: Callable[[Any], Sequence[Picture]]  # a row's record
    captions: Sequence[str]  # of those pictures
    listings: Sequence[Listing] = ()


def tally_of(verdicts: Iterable[str], meanings: dict[str, str]) -> list[Term]:
    counts = Counter(verdicts)
    order = [*VERDICTS, *meanings, *counts]
    ranked = sorted(counts, key=order.index)
    return [Term(str(counts[name]), name, meanings.get(name, "")) for name in ranked]


def listing(title: str, text: str, entries: Iterable[tuple[str, str]]) -> list[Listing]:
    """Group (reason, name) entries. There is no listing without any."""
    groups = defaultdict(list)
    for reason, name in entries:
        groups[reason].append(name)
    return [Listing(title, text, groups)] if groups else []


def shape_text(shape: Sequence[int]) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, shape))


def share_of(count: int, total: int, noun: str = "layer") -> str:
    """The subject of a sentence."""
    if not count:
        return f"No {noun}"
    if count == total:
        return f"All {total:,} {noun}s" if total > 1 else f"The {noun}"
    return f"{count:,} of {total:,} {noun}s"
