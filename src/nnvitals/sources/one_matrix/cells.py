"""Cutting lines of text into cells, and reading a cell as a number."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nnvitals.errors import InputError
from nnvitals.numeric import Floats

_DELIMITERS = ("\t", ";", ",", "|", " ")
# Typographic minus signs and spaces, and the brackets of a matrix pasted from code.
_TYPOGRAPHY = str.maketrans("\u2212\u2013\xa0\u202f[]", "--    ")
_LIST_OPENS, _LIST_CLOSES = re.compile(r"\[\s*\["), re.compile(r"\][\s,]*\]")
_NO_CELL = re.compile(r"""[\s,;|"']*|\s*(#(?![A-Z/0]+[!?]?[,;\t])|%|//|```).*""")
_NUMBER = re.compile(r"[-+]?((\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
# By decimal mark: numbers whose other mark can only be between thousands.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_OTHER_MARK = {".": ",", ",": "."}
_LINES_TRIED = 5


class Line(NamedTuple):
    number: int
    text: str
    delimiter: str

    def cells(self) -> list[str]:
        """Return its cells, without any empty ones at the end."""
        text = self.text.replace("\t", " ").strip() if self.delimiter == " " else self.text
        try:
            [cells] = csv.reader([text], delimiter=self.delimiter, skipinitialspace=True)
        except csv.Error as error:
            raise InputError(f"line {self.number} is not a row of a table ({error}).") from error
        while cells and not cells[-1].strip():
            cells.pop()
        return list(map(str.strip, cells))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def split_lines(text: str) -> list[Line]:
    """Return the lines that are neither empty nor comments."""
    rows = _listed_rows(text) if _LIST_OPENS.search(text) else enumerate(text.split("\n"), 1)
    numbered = ((number, row.translate(_TYPOGRAPHY)) for number, row in rows)
    kept = [(n, line.rstrip().rstrip(";")) for n, line in numbered if not _NO_CELL.fullmatch(line)]

    def merit(delimiter: str) -> int:
        # Titles and headers come first, so the last lines are the surest to be numbers.
        rows = [Line(*line, delimiter).cells() for line in kept[-_LINES_TRIED:]]
        cells = [cell for row in rows if len(row) > 1 for cell in row[1:] if cell]
        # The first cell may be any label, but not several numbers.
        if any(len(w := row[0].split()) > 1 and all(map(is_number, w)) for row in rows if row):
            return 0
        return 2 * (sum(map(is_number, cells)) > 0.7 * len(cells)) + bool(cells)

    delimiter = max(_DELIMITERS, key=merit)
    return [Line(*line, delimiter) for line in kept]


def _listed_rows(text: str) -> Iterator[tuple[int, str]]:
    """In a list of lists, as Python prints one, brackets end a row and line breaks do not."""
    openings, ends = list(_LIST_OPENS.finditer(text)), list(_LIST_CLOSES.finditer(text))
    if len(openings) != 1 or len(ends) != 1:
        raise InputError("its brackets do not enclose exactly one matrix. Save one to a file.")
    [opening] = openings
    inside = text[opening.start() + 1 : ends[0].start()]
    if "..." in inside:
        raise InputError("it was printed with ... in place of values. Save it with numpy.savetxt.")
    number = text.count("\n", 0, opening.start()) + 1
    for piece in inside.split("]"):
        before, _, row = piece.partition("[")
        yield number + before.count("\n"), (row or before).replace("\n", " ")
        number += piece.count("\n")


def decimal_mark(lines: Iterable[Line], skip: int) -> str:
    """Find the first value that only one decimal mark explains, leaving out `skip` columns."""
    doubtful = None
    for line in lines:
        for cell in filter(is_number, line.cells()[skip:]):
            marks = [mark for mark in ".," if _fits(cell, mark)]
            if len(marks) == 1:
                return marks[0]
            # Only where semicolons separate the cells is 1.234 ever written for a thousand.
            if marks and ("," in cell or ("." in cell and line.delimiter == ";")):
                doubtful = doubtful or (line.number, cell)
    if doubtful:
        raise InputError(
            f"{doubtful[1]!r} on line {doubtful[0]} may have a decimal mark or a separator of "
            "thousands. Give the decimal mark with --decimal . or --decimal ,"
        )
    return "."


def _fits(cell: str, mark: str) -> bool:
    plain = _OTHER_MARK[mark] not in cell and cell.count(mark) < 2
    return plain or bool(_GROUPED[mark].fullmatch(cell))


def numbers(line: Line, cells: list[str], mark: str) -> Floats:
    other = _OTHER_MARK[mark]
    spelled = cells
    if mark == "," or other in "".join(cells):
        spelled = [c.replace(other, "").replace(mark, ".") if _fits(c, mark) else "" for c in cells]
    try:
        values = np.array(spelled, dtype=np.float64)
        if np.isfinite(values).all():
            return values
    except ValueError:
        pass
    bad = next(c for c, text in zip(cells, spelled, strict=True) if not _is_finite(text))
    what = f"{bad[:40]!r}, which is not a finite number" if bad else "an empty cell"
    hint = f" with {mark!r} as its decimal mark" if other in bad and is_number(bad) else ""
    raise InputError(f"line {line.number} has {what}{hint}. Correct it, or remove the line.")


def _is_finite(text: str) -> bool:
    try:
        return bool(np.isfinite(np.float64(text)))
    except ValueError:
        return False
