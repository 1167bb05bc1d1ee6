"""Finding the matrix in a table, below its title and header and beside its index column."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.sources.one_matrix.cells import Line, decimal_mark, is_number, numbers, split_lines

_INTEGER = re.compile(r"-?\d{1,18}")
_INDEX_TITLE = re.compile(r"|index|idx|id|row|unnamed: ?0(\.\d)?", re.IGNORECASE)
_MISSING = re.compile(r"|#?n/?a|null|none|[-?]|#.*[!?]", re.IGNORECASE)
# A fraction, a percentage or a complex number is not read, but is no label either.
_OTHER_VALUE = re.compile(r"[-+]?\d[\d.,]*(/\d+| ?%)|\(?[-+]?\d[\d.e+-]*[ij]\)?")
_TOTAL = re.compile(r"(grand |sub)?total|sum|mean|average", re.IGNORECASE)
_SAMPLE = 20  # lines


def parse_table(text: str, header: bool | None, index: bool | None, decimal: str | None) -> Floats:
    """`header` and `index` say whether the first row and the first column are labels."""
    if text.startswith("%%MatrixMarket"):  # its rows are positions and values
        raise InputError("it is in Matrix Market format. Convert it to .npy with scipy.io.mmread.")
    lines = split_lines(text)
    if not lines:
        raise InputError("it is empty. Give a table of numbers, with one row on each line.")
    sample = [line.cells() for line in lines[-_SAMPLE:]]
    width = Counter(map(len, reversed(sample))).most_common(1)[0][0]
    margin = min(next((i for i, cell in enumerate(row) if cell), 0) for row in sample[-2:])
    titles, body = _below_titles(lines, width, margin)
    if header and body and not titles:
        titles, body = body[0].cells(), body[1:]
    if not body or width - margin < 2:
        raise InputError(
            "it holds no table of numbers with at least two columns. Separate them by commas, "
            "semicolons, tabs or spaces."
        )

    if decimal != "." and _is_one_column(body):
        raise InputError(
            "it may be a single column with decimal commas. If the commas separate two columns, "
            "say so with --decimal ."
        )

    inner = [cell for line in body[1:_SAMPLE] for cell in line.cells()[margin + 1 :]]
    if header is None and not titles and body[0].cells() == [str(len(body) - 1), str(width)]:
        raise InputError(
            f"its first row ({len(body) - 1}, {width}) may be the size of the matrix or part of "
            "it. Leave it out with --header, or keep it with --no-header."
        )
    if header is None and len(body) > 2:
        first = body[0].cells()
        if titles:  # they may have been a title, or the upper of two rows of labels
            labels = [cell for cell in first if cell]
            is_header = (
                labels[:3] == ["0", "1", "2"] and _is_run(labels) and _mostly_fractions(inner)
            )
        else:
            is_header = _is_header(first[margin:], width - margin, inner)
        if is_header:
            titles, body = first, body[1:]

    firsts = [[*line.cells(), *[""] * (margin + 1)][margin] for line in body]
    if index is None:
        index = _has_index(firsts, titles[margin:], width - margin, inner)
    if index and _TOTAL.fullmatch(firsts[-1]):
        raise InputError(f"line {body[-1].number} is a row of totals. Remove it.")
    skip = margin + index
    # pandas adds an index column each time that it saves a table, and one for each level.
    while index and skip < width - 1 < len(titles) and _INDEX_TITLE.fullmatch(titles[skip]):
        if not all(_INTEGER.fullmatch("".join(line.cells()[skip : skip + 1])) for line in body):
            break
        skip += 1
    return _values(body, width, margin, skip, decimal)


def _below_titles(lines: list[Line], width: int, margin: int) -> tuple[list[str], list[Line]]:
    """Return the cells of a header made of words, if there is one, and the lines below it."""
    titles: list[str] = []
    for i, line in enumerate(lines):
        cells = line.cells()
        words = sum(not (_is_value(cell) or _MISSING.fullmatch(cell)) for cell in cells)
        values = sum(map(is_number, cells[margin + 1 :]))
        # A row with a slip of the keyboard must not pass for a title: it is reported later.
        if not words or values > words or (values == words and len(cells) == width):
            return titles, lines[i:]
        if len(cells) >= max(width - 1, margin + 2):
            titles = cells
    return titles, []


def _is_one_column(body: list[Line]) -> bool:
    """Nobody starts a whole number with 0, or writes -0, as the halves of 1,05 and -0,5 do."""
    texts = [line.text.strip() for line in body]
    paired = all(re.fullmatch(r"-?\d+,\d+", text) for text in texts)
    return paired and any(re.search(r"^-0,|,0\d", text) for text in texts)


def _is_value(cell: str) -> bool:
    return is_number(cell) or bool(_OTHER_VALUE.fullmatch(cell))


def _is_header(cells: list[str], width: int, inner: list[str]) -> bool:
    """Whether a first row of numbers labels the columns."""
    if len(cells) != width:  # one that has no cell above the index column
        return len(cells) == width - 1 and _is_run(cells) and cells[0] == "0"
    if is_number(cells[0]):
        return _are_labels(cells, inner, "row", "header")
    # An empty corner is how pandas and spreadsheets mark labels on both sides.
    if _INDEX_TITLE.fullmatch(cells[0]) and (cells[0] or _is_run(cells[1:])):
        return True
    return _are_labels(cells[1:], inner, "row", "header")


def _has_index(firsts: list[str], titles: list[str], width: int, inner: list[str]) -> bool:
    if not any(_is_value(cell) or not cell for cell in firsts):
        return True
    if len(titles) == width and _INDEX_TITLE.fullmatch(titles[0]):
        if any(is_number(cell) and not _INTEGER.fullmatch(cell) for cell in firsts):
            raise _doubt(firsts, "column", "index")
        return True
    if width > 2 and _are_labels(firsts, inner, "column", "index"):
        return True
    if len(titles) == width - 1 and _is_run(firsts):  # R's header, or a title of so many words
        raise _doubt(firsts, "column", "index")
    return False


def _are_labels(cells: Sequence[str], others: Sequence[str], what: str, option: str) -> bool:
    """Whether the numbers along an edge count the rows or columns, or belong to the matrix."""
    run, count = _is_run(cells), len(cells)
    start = float(cells[0]) if run else None
    if not all(map(_INTEGER.fullmatch, cells)):
        doubtful = start in (0, 1) and count > 4
    elif _mostly_fractions(others):
        if run and count + (start == 0) > 3:
            return True
        doubtful = start in (0, 1) or len(set(cells)) == count > 3
    else:  # a textbook's 1, 2, 3 is no header
        doubtful = start == 0 or (start == 1 and count > 4)
    if doubtful:
        raise _doubt(cells, what, option)
    return False


def _doubt(cells: Sequence[str], what: str, option: str) -> InputError:
    return InputError(
        f"its first {what} ({', '.join(cells[:4])}{', ...' * (len(cells) > 4)}) may be labels or "
        f"part of the matrix. Say which with --{option} or --no-{option}."
    )


def _is_run(cells: Sequence[str]) -> bool:
    """Whether each is a whole number, and one more than the last."""
    try:
        values = np.array(cells, dtype=np.float64)
    except ValueError:
        return False
    whole = values.size > 1 and values[0].is_integer() and abs(values[0]) < 1e9
    return whole and np.array_equal(values, values[0] + np.arange(values.size))


def _mostly_fractions(cells: Sequence[str]) -> bool:
    return 10 * sum(bool(_INTEGER.fullmatch(cell)) for cell in cells) < len(cells)


def _values(body: list[Line], width: int, margin: int, skip: int, decimal: str | None) -> Floats:
    mark, rows = decimal or decimal_mark(body, skip), []
    for line in body:
        cells = line.cells()
        if len(cells) != width or any(cells[:margin]):
            raise InputError(
                f"line {line.number} has {sum(map(bool, cells))} cells, and the other rows have "
                f"{width - margin}. Correct it, or remove the line."
            )
        rows.append(numbers(line, cells[skip:], mark))
    return np.stack(rows)
