"""Undoing what a conversion between formats does to the order of a matrix's entries.

Some formats keep a matrix as (in, out), and llama.cpp interleaves the halves of each rotary head
for some architectures. No header says so reliably. The weights do: in the right order two versions
of a layer are alike, and in any other they are unrelated.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.analysis.comparison.pairing import Pair
from nnvitals.sources.decoding.numbers import widen
from nnvitals.sources.matrix import Matrix
from nnvitals.sources.tensor import Reader

_ROTARY = re.compile(r"\.attn_[qk]$")
_WIDEST_HEAD, _CORNER = 512, 64
_ALIKE = 0.5  # as a cosine


@dataclass(frozen=True)
class _Reordered:
    stored: Reader
    length: int
    transposed: bool = False
    grouping: tuple[int, int] = (1, 1)  # rows in groups of this shape, whose axes are exchanged

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        whole = self.stored.rows(0, self.length)
        if self.transposed:
            return whole.T[start:stop]
        return np.take(whole, _row_order(self.length, self.grouping)[start:stop], axis=0)


def aligned(pair: Pair) -> tuple[Matrix, str | None]:
    """Return the matrix before in the order of the one after, and what was done to it."""
    a, b = pair.before, pair.after
    if not pair.converted or len(a.stored_shape) != 2:
        return a, None
    rows = a.shape[0]
    turned = _Reordered(a.reader, rows, transposed=True)
    transposed = replace(a, reader=turned, stored_shape=a.shape[::-1], scattered=True), "transposed"
    if a.shape != b.shape:
        return transposed
    is_rotary = pair.gguf_side and _ROTARY.search((b if pair.gguf_side == "after" else a).name)
    if rows != a.shape[1] and not is_rotary:
        return a, None

    old, new = (widen(m.reader.rows(0, min(rows, _WIDEST_HEAD))[:, :_CORNER]) for m in (a, b))
    choices: list[tuple[float, tuple[Matrix, str | None]]]
    choices = [(_cosine(old, new), (a, None)), (_ALIKE, (a, None))]
    if rows == a.shape[1]:
        choices.append((_cosine(old[:_CORNER].T, new[:_CORNER]), transposed))
        if a.axes[-1:] != b.axes[-1:]:  # between unrelated weights, trust the formats
            choices[1] = _ALIKE, transposed
    for head in range(4, len(old) + 1, 2) if is_rotary else ():
        if rows % head == 0:
            grouping = (2, head // 2) if pair.gguf_side == "after" else (head // 2, 2)
            order = _row_order(len(old) - len(old) % head, grouping)
            moved = replace(a, reader=_Reordered(a.reader, rows, grouping=grouping), scattered=True)
            choices.append((_cosine(old[order], new[: order.size]), (moved, "rotary rows")))
    return max(choices, key=lambda choice: choice[0])[1]


def _row_order(length: int, grouping: tuple[int, int]) -> NDArray[Any]:
    return np.arange(length).reshape(-1, *grouping).swapaxes(1, 2).ravel()


def _cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    with np.errstate(all="ignore"):
        return float(np.nan_to_num((a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b)))
