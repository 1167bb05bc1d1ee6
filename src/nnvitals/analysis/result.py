"""The result for a whole source."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from nnvitals.analysis.frames import Table, to_frame
from nnvitals.analysis.layer import Layer
from nnvitals.analysis.shown import Shown
from nnvitals.analysis.summary import Summary
from nnvitals.sources.inventory import Skipped

if TYPE_CHECKING:
    import pandas as pd

# The fields of a layer that fit in a table cell.
_COLUMNS = [field.name for field in fields(Layer) if field.name not in ("eigenvalues", "extras")]


@dataclass(frozen=True, kw_only=True, repr=False)
class Analysis(Shown):
    """What `analyze` found. Every tensor of the source is in `layers` or in `skipped`."""

    source: str
    notes: tuple[str, ...]
    summary: Summary
    layers: tuple[Layer, ...]
    skipped: tuple[Skipped, ...]

    def table(self) -> Table:
        """One row for each layer, with the columns of the extras last."""
        extras = list({column: None for layer in self.layers for column in layer.extras})
        rows: list[list[object]] = [
            [*(getattr(layer, column) for column in _COLUMNS), *map(layer.extras.get, extras)]
            for layer in self.layers
        ]
        return Table(_COLUMNS + extras, rows)

    def to_pandas(self) -> pd.DataFrame:
        """Return `table()`. Values that could not be measured are missing."""
        return to_frame(self.table())

    def text(self, *, full: bool = False) -> str:
        from nnvitals.analysis.text import describe

        return describe(self, full)
