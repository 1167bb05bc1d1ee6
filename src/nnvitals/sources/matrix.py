"""A weight tensor seen as matrices, read a few rows at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from nnvitals.numeric import Floats
from nnvitals.sources.decoding import widen
from nnvitals.sources.tensor import Reader, Role

ConvMode = Literal["pooled", "slices", "flat"]
CONV_MODES: tuple[ConvMode, ...] = get_args(ConvMode)

_BLOCK_ELEMENTS = 1 << 21
_LEAST_SAMPLE, _MOST_SAMPLE, _LEAST_ROWS = 1 << 14, 1 << 17, 4


@dataclass(frozen=True)
class Matrix:
    """A layer as `rf` matrices of N >= M rows and columns, one for each kernel position."""

    name: str
    role: Role
    stored_shape: tuple[int, ...]
    dtype: str
    reader: Reader
    position: int | None = None  # this kernel position alone
    flat: bool = False  # the kernel as one matrix, with a row for each output channel

    @property
    def shape(self) -> tuple[int, ...]:
        if self.flat:
            return self.stored_shape[0], math.prod(self.stored_shape[1:])
        return self.stored_shape if self.position is None else self.stored_shape[:2]

    @property
    def N(self) -> int:
        return max(self.shape[:2])

    @property
    def M(self) -> int:
        return min(self.shape[:2])

    @property
    def rf(self) -> int:
        return math.prod(self.shape[2:])

    @property
    def positions(self) -> int:
        return math.prod(self.stored_shape[2:])

    @property
    def factor(self) -> float:
        """What WeightWatcher multiplies the eigenvalues by. Published figures include it."""
        if self.role != "conv" or self.flat:
            return 1
        return 0.5 if self.position is None else self.positions / 2

    def views(self, conv: ConvMode) -> list["Matrix"]:
        if self.role != "conv" or conv == "pooled":
            return [self]
        if conv == "flat":
            return [replace(self, flat=True)]
        return [
            replace(self, name=f"{self.name}:{','.join(map(str, index))}", position=position)
            for position, index in enumerate(np.ndindex(self.stored_shape[2:]))
        ]

    def blocks(self) -> Iterator[Floats]:
        """Yield the matrices a few rows at a time, as arrays of shape (rf, rows, M)."""
        # Blocks shorter than M would spend their time adding up Gram matrices.
        step = max(self.M, _BLOCK_ELEMENTS // (self.M * self.rf))
        spans = [(start, min(start + step, self.N)) for start in range(0, self.N, step)]
        if self.shape[0] == self.N:
            for start, stop in spans:
                yield widen(self._by_position(start, stop))
        else:  # the columns of a wide tensor are scattered through its storage: read it whole
            whole = self._by_position(0, self.M)
            for start, stop in spans:
                yield widen(whole[:, :, start:stop]).swapaxes(1, 2)

    def leading_rows(self) -> Floats:
        """A sample of the stored tensor: about a sixteenth of it, a flat row for each output."""
        rows, length = self.stored_shape[0], math.prod(self.stored_shape[1:])
        wanted = min(max(rows * length // 16, _LEAST_SAMPLE), _MOST_SAMPLE)
        count = min(max(wanted // length, _LEAST_ROWS), rows)
        return widen(self.reader.rows(0, count).reshape(count, length))

    def _by_position(self, start: int, stop: int) -> NDArray[Any]:
        stored = self.reader.rows(start, stop).reshape(stop - start, self.shape[1], -1)
        if self.position is not None:
            stored = stored[:, :, self.position, None]
        return np.moveaxis(stored, 2, 0)
