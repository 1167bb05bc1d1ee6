"""The result for a whole source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from nnvitals.analysis.layer import Layer
from nnvitals.analysis.summary import Summary
from nnvitals.analysis.text import describe
from nnvitals.sources.inventory import Skipped

if TYPE_CHECKING:
    import pandas as pd

# The fields of a layer that fit in a table cell.
_COLUMNS = [field.name for field in fields(Layer) if field.name not in ("eigenvalues", "extras")]


def table_of(layers: Sequence[Layer]) -> tuple[list[str], list[list[object]]]:
    """Return the column names, those of the extras last, and a row for each layer."""
    extras = list({column: None for layer in layers for column in layer.extras})
    rows = [
        [*(getattr(layer, column) for column in _COLUMNS), *map(layer.extras.get, extras)]
        for layer in layers
    ]
    return _COLUMNS + extras, rows


@dataclass(frozen=True, kw_only=True, repr=False)
class Analysis:
    """What `analyze` found. Every tensor of the source is in `layers` or in `skipped`."""

    source: str
    notes: tuple[str, ...]
    summary: Summary
    layers: tuple[Layer, ...]
    skipped: tuple[Skipped, ...]

    def to_pandas(self) -> pd.DataFrame:
        """Return one row for each layer. Values that could not be measured are missing."""
        import pandas as pd

        columns, rows = table_of(self.layers)
        table = pd.DataFrame(rows, columns=columns)
        # A column in which nothing was measured would otherwise hold objects, not numbers.
        numeric = [f.name for f in fields(Layer) if f.type in (float | None, int | None)]
        numeric += [column for column in columns[len(_COLUMNS) :] if table[column].isna().all()]
        return table.assign(**{column: pd.to_numeric(table[column]) for column in numeric})

    def __repr__(self) -> str:
        return describe(self.source, self.notes, self.summary, self.layers, self.skipped)
