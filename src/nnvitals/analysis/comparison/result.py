"""The result for two whole models."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from nnvitals.analysis.comparison.change import LayerChange
from nnvitals.analysis.comparison.pairing import Reshaped, Unpaired
from nnvitals.analysis.frames import Table, to_frame
from nnvitals.analysis.shown import Shown
from nnvitals.analysis.summary import AVERAGED_ROLES
from nnvitals.sources.inventory import Skipped

if TYPE_CHECKING:
    import pandas as pd

_OF_BOTH = ("name", "shape", "dtype", "verdict", "alpha", "alpha_low", "alpha_high")
_CHANGES = [f.name for f in fields(LayerChange)][1:-3]


@dataclass(frozen=True, kw_only=True)
class ChangeSummary:
    """Counts of the paired layers, and how far they moved together."""

    layers: int
    layers_changed: int
    layers_unchanged: int
    alphas_rose: int  # by more than the margin
    alphas_fell: int
    distance: float | None  # of all the paired layers, taken as one vector
    alpha_median_before: float | None  # over the hidden layers that have both alphas
    alpha_median_after: float | None


def summarise_changes(layers: Sequence[LayerChange]) -> ChangeSummary:
    shifts = [layer.alpha_change or 0 for layer in layers if layer.significant]
    size = math.hypot(*(layer.size_before or 0 for layer in layers))
    moved = math.hypot(*(layer.update_size or 0 for layer in layers))
    hidden = [
        (layer.before.alpha, layer.after.alpha)
        for layer in layers
        if layer.before.alpha and layer.after.alpha and layer.after.role in AVERAGED_ROLES
    ]
    medians = [statistics.median(side) for side in zip(*hidden, strict=True)] or [None, None]
    return ChangeSummary(
        layers=len(layers),
        layers_changed=sum(layer.changed is True for layer in layers),
        layers_unchanged=sum(layer.changed is False for layer in layers),
        alphas_rose=sum(shift > 0 for shift in shifts),
        alphas_fell=sum(shift < 0 for shift in shifts),
        distance=moved / size if size else None,
        alpha_median_before=medians[0],
        alpha_median_after=medians[1],
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Shown):
    """What `compare` found. Each model's layers are in `layers`, `reshaped` or `unpaired`."""

    before: str
    after: str
    notes: tuple[str, ...]
    summary: ChangeSummary
    layers: tuple[LayerChange, ...]
    reshaped: tuple[Reshaped, ...]
    unpaired: tuple[Unpaired, ...]
    skipped: tuple[Skipped, ...]  # the tensors after that are no layers, and what filters left out

    def table(self) -> Table:
        """One row for each layer of either model: the paired ones, then the others."""
        sides = [f"{field}_{side}" for field in _OF_BOTH[1:] for side in ("before", "after")]
        columns = ["name", "name_before", "role", "pairing", *_CHANGES, *sides]
        rows: list[dict[str, object]] = []
        for layer in self.layers:
            row = {f"{field}_before": getattr(layer.before, field) for field in _OF_BOTH}
            row |= {f"{field}_after": getattr(layer.after, field) for field in _OF_BOTH}
            rows.append({**row, **vars(layer), "role": layer.after.role, "pairing": "paired"})
        rows += [{**vars(layer), "pairing": "reshaped"} for layer in self.reshaped]
        rows += [
            {
                **vars(one),
                "pairing": "unpaired",
                "cause": one.reason,
                f"shape_{one.side}": one.shape,
            }
            for one in self.unpaired
        ]
        return Table(columns, [list(map(row.get, columns)) for row in rows])

    def to_pandas(self) -> pd.DataFrame:
        """Return `table()`. Values that could not be measured are missing."""
        return to_frame(self.table())

    def text(self, *, full: bool = False) -> str:
        from nnvitals.analysis.comparison.text import describe

        return describe(self, full)
