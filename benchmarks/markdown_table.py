"""Printing results as the tables of the docs."""

import pandas as pd


def print_table(title: str, table: pd.DataFrame, digits: int = 2) -> None:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return "-" if pd.isna(value) else f"{value:.{digits}f}"
        return ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)

    rows = [[title, *table.columns], ["---"] * (1 + len(table.columns)), *table.itertuples()]
    print(
        "\n".join("| " + " | ".join(map(cell, row)) + " |" for row in rows), end="\n\n", flush=True
    )
