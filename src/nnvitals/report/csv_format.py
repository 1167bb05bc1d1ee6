"""The layers' table as CSV."""

import csv
import io

from nnvitals.report.json_format import Result
from nnvitals.terminal import plain


def to_csv(result: Result) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns, rows = result.table()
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
