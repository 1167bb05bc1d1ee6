"""The layers' table as CSV."""

import csv
import io

from nnvitals.analysis.result import Analysis, table_of
from nnvitals.terminal import plain


def to_csv(result: Analysis) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns, rows = table_of(result.layers)
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    if isinstance(value, str):
        # A spreadsheet would run text that starts like this as a formula.
        return ("'" if value.lstrip().startswith(("=", "+", "-", "@")) else "") + plain(value)
    return value
