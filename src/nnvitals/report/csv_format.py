"""The layers' table as CSV."""

import csv
import io

from nnvitals.analysis.result import COLUMNS, Analysis
from nnvitals.analysis.text import plain


def to_csv(result: Analysis) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([_cell(getattr(layer, name)) for name in COLUMNS] for layer in result.layers)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    if isinstance(value, str):
        # A spreadsheet would run text that starts like this as a formula.
        return ("'" if value.lstrip().startswith(("=", "+", "-", "@")) else "") + plain(value)
    return value
