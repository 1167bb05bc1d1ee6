"""The result for a whole source."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from nnvitals.analysis.layer import Layer
from nnvitals.analysis.summary import Summary
from nnvitals.analysis.text import describe
from nnvitals.sources.inventory import Skipped

if TYPE_CHECKING:
    import pandas as pd

# The fields of a layer that fit in a table cell.
COLUMNS = [field.name for field in fields(Layer) if field.name != "eigenvalues"]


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

        rows = [[getattr(layer, column) for column in COLUMNS] for layer in self.layers]
        table = pd.DataFrame(rows, columns=COLUMNS)
        # A column in which nothing was measured would otherwise hold objects, not numbers.
        numeric = [f.name for f in fields(Layer) if f.type in (float | None, int | None)]
        return table.assign(**{column: pd.to_numeric(table[column]) for column in numeric})

    def __repr__(self) -> str:
        return describe(self.source, self.notes, self.summary, self.layers, self.skipped)
