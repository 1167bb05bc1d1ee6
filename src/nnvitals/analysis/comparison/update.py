"""The update from a base model to another, as matrices to analyse."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.analysis.comparison.alignment import aligned
from nnvitals.analysis.comparison.pairing import (
    Pair,
    as_skipped,
    pair_up,
    refuse_bare_adapter,
    unfiltered,
)
from nnvitals.analysis.layer import Layer
from nnvitals.errors import InputError
from nnvitals.sources.decoding.numbers import widen
from nnvitals.sources.inventory import Inventory, take_inventory
from nnvitals.sources.matrix import Matrix
from nnvitals.sources.options import SourceOptions
from nnvitals.sources.weights import for_base
from nnvitals.terminal import first_of

UPDATE = "less the base"


@dataclass(frozen=True)
class _Difference:
    pair: Pair

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        before, after = aligned(self.pair)[0].reader, self.pair.after.reader
        with np.errstate(all="ignore"):  # the layer is then reported as non-finite
            return widen(after.rows(start, stop)) - widen(before.rows(start, stop))


def against_base(source: object, options: SourceOptions, base: object) -> Inventory:
    """List an adapter merged into `base`, or any other model less `base`."""
    new = take_inventory(source, unfiltered(options), base)
    if any("merged" in (matrix.scheme or "") for matrix in new.matrices):
        return take_inventory(source, options, base)
    old = take_inventory(base, for_base(unfiltered(options)))
    refuse_bare_adapter(old)
    pairing = pair_up(old, new, options)
    if not pairing.pairs:
        raise InputError(
            f"{new.source} and its base {old.source} share no layer of the same name and shape. "
            "Check the base; `nnvitals compare` lists the layers of both."
        )
    reasons = {one.name: f"of shape {one.shape_before} in the base" for one in pairing.reshaped}
    gone = []
    for layer in pairing.unpaired:
        if layer.side == "before":
            gone.append(layer.name)
        else:
            reasons[layer.name] = "the base has no such layer, or none that can be read"
    skipped = [as_skipped(m, reasons[m.name]) for m in new.matrices if m.name in reasons]
    notes = [f"These are the updates from {old.source}.", *pairing.notes]
    notes += [f"Only in the base: {first_of(gone, 4)}."] if gone else []
    return Inventory(
        new.source,
        list(map(_update, pairing.pairs)),
        [*new.skipped, *skipped, *pairing.filtered],
        (*new.notes, *notes),
    )


def _update(pair: Pair) -> Matrix:
    a, b = pair.before, pair.after
    # Reordering reads the whole of a tensor.
    scattered = a.scattered or b.scattered or (pair.converted and a.axes != b.axes)
    scheme = f"{b.scheme}, {UPDATE}" if b.scheme else UPDATE
    return replace(b, reader=_Difference(pair), scheme=scheme, scattered=scattered)


def as_update(layer: Layer) -> Layer:
    """Reword the findings that mean something else for an update than for weights."""
    if not (layer.scheme or "").endswith(UPDATE):
        return layer
    if layer.norm == 0:
        return replace(
            layer,
            status="unchanged",
            verdict="unchanged",
            cause="unchanged: the same weights as in the base",
            explanation="Every weight equals the base's. If it should have moved, it was frozen.",
        )
    if layer.verdict == "random-like":
        explanation = (
            f"The update cannot be told from random noise (p = {layer.noise_p:.2g}), so its alpha "
            "means nothing. Rounding to fewer bits leaves such an update."
        )
        return replace(layer, explanation=explanation)
    return layer
