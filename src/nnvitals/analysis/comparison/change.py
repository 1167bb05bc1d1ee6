"""The result for one pair of layers, and measuring it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nnvitals.analysis.comparison.alignment import aligned
from nnvitals.analysis.comparison.pairing import Pair
from nnvitals.analysis.layer import Layer, cause_of, measure_layer
from nnvitals.analysis.margin import alpha_margin
from nnvitals.analysis.route import single_blocks, spectrum_and_gram, suits_single
from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.sources.decoding.numbers import widen
from nnvitals.sources.matrix import Matrix
from nnvitals.spectra import change
from nnvitals.spectra.metrics import spectrum_metrics

_CORNER = 144  # rows: enough to show an update of any usual low rank


@dataclass(frozen=True, kw_only=True)
class LayerChange:
    """What became of one layer, defined in docs/compare.md.

    A value that could not be measured is None. `cause` says why or, for alpha, that of `before`
    or `after` does.
    """

    name: str
    changed: bool | None = None
    cause: str | None = None
    reordered: str | None = None
    alpha_change: float | None = None
    alpha_margin: float | None = None
    significant: bool | None = None
    size_before: float | None = None
    update_size: float | None = None
    distance: float | None = None
    update_rank: float | None = None
    update_stable_rank: float | None = None
    cka: float | None = None
    overlap: float | None = None
    overlap_left: float | None = None
    overlap_right: float | None = None
    directions: int | None = None
    before: Layer
    after: Layer
    update_eigenvalues: Floats = field(
        default_factory=lambda: np.empty(0), repr=False, compare=False
    )

    def __post_init__(self) -> None:
        self.update_eigenvalues.flags.writeable = False


def measure_change(pair: Pair, directions: int) -> LayerChange:
    """Measure as much as the two matrices allow. Whatever stops it becomes the cause."""
    measured: dict[str, Any] = {}
    try:
        for more in _measurements(pair, directions):
            measured |= more
    except Exception as error:  # one bad tensor never ends a run
        measured["cause"] = cause_of(error)
    before = measured.pop("before", None) or measure_layer(pair.before)
    after = measured.pop("after", None) or measure_layer(pair.after)
    return LayerChange(
        name=after.name, before=before, after=after, **_alpha_change(before, after), **measured
    )


def _measurements(pair: Pair, directions: int) -> Iterator[dict[str, Any]]:
    (a, reordered), b = aligned(pair), pair.after
    yield {"reordered": reordered}
    with np.errstate(all="ignore"):
        sample = _corner(b) - _corner(a)
    if not sample.any() and all(map(np.array_equal, a.blocks(), b.blocks())):
        yield _unchanged(pair)
        return

    before, old = _measure_side(a)
    after, new = _measure_side(b)
    yield {"changed": True, "before": replace(before, shape=pair.before.shape), "after": after}

    count = change.leading_count(directions, old, new)
    vectors = change.leading_directions(old, count), change.leading_directions(new, count)
    yield {"cka": change.linear_cka(old, new) if before.norm and after.norm else None}
    size, update = math.sqrt(old.by_slice.sum()), None
    del old, new
    if _exact_in_single(a) and _exact_in_single(b) and change.has_full_rank(sample):
        blocks = single_blocks(a)(), single_blocks(b)()
        update, left, right = change.change_between(*blocks, *vectors, single=True)
    if update is None:
        update, left, right = change.change_between(a.blocks(), b.blocks(), *vectors, single=False)
        assert update is not None
    ranks, moved = spectrum_metrics(update[None], b.N), math.sqrt(update.sum())
    yield {
        "size_before": size,
        "update_size": moved,
        "update_rank": ranks.get("effective_rank"),
        "update_stable_rank": ranks.get("stable_rank"),
        "update_eigenvalues": update * b.factor,
    }
    if not size:
        raise InputError("zero before, so there is nothing to measure the change against")
    yield {"distance": moved / size}
    if not after.norm:
        raise InputError("zero after, so it has no directions to compare")
    if left is None or right is None:
        raise InputError("no leading directions: the largest singular values are equal")
    if b.shape[0] < b.shape[1]:
        left, right = right, left
    yield {"overlap_left": left, "overlap_right": right, "overlap": (left + right) / 2}
    yield {"directions": count}


def _corner(matrix: Matrix) -> Floats:
    rows = min(_CORNER, matrix.stored_shape[0])
    return widen(matrix.reader.rows(0, rows).reshape(rows, -1)[:, : 2 * _CORNER])


def _exact_in_single(matrix: Matrix) -> bool:
    """An adapter is merged in float64, and rounding the sum could lose its update."""
    return suits_single(matrix) and "merged" not in (matrix.scheme or "")


def _measure_side(matrix: Matrix) -> tuple[Layer, change.Side]:
    spectrum, gram = spectrum_and_gram(matrix)
    side = change.Side(gram, spectrum.by_slice, spectrum.vectors)
    return measure_layer(matrix, spectrum=spectrum), side


def _unchanged(pair: Pair) -> dict[str, Any]:
    a, after = pair.before, measure_layer(pair.after)
    before = replace(after, name=a.name, role=a.role, shape=a.shape, dtype=a.dtype)
    before = replace(before, tensor=a.tensor, scheme=a.scheme)
    alike = dict.fromkeys(["cka", "overlap", "overlap_left", "overlap_right"], 1.0)
    size = math.sqrt((after.norm or 0) / pair.after.factor)
    sizes = {"size_before": size, "update_size": 0.0, "distance": 0.0}
    return {"changed": False, "before": before, "after": after, **sizes, **alike}


def _alpha_change(before: Layer, after: Layer) -> dict[str, Any]:
    if before.alpha is None or after.alpha is None:
        return {}
    shift, margin = after.alpha - before.alpha, alpha_margin(before, after)
    both_noise = before.verdict == after.verdict == "random-like"
    significant = abs(shift) > margin and not both_noise
    return {"alpha_change": shift, "alpha_margin": margin, "significant": significant}
