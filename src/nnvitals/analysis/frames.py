"""A result as one flat table, for CSV and pandas."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd


class Table(NamedTuple):
    columns: list[str]
    rows: list[list[object]]


def to_frame(table: Table) -> pd.DataFrame:
    import pandas as pd

    frame = pd.DataFrame(table.rows, columns=table.columns)
    # A column in which nothing was measured would otherwise hold objects, not numbers.
    return frame.astype({column: float for column in frame if frame[column].isna().all()})
