"""A weight tensor seen as matrices, read a few rows at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from nnvitals.numeric import Floats
from nnvitals.sources.containers.arrays import ArrayReader
from nnvitals.sources.decoding.numbers import widen
from nnvitals.sources.tensor import Reader, Role

ConvMode = Literal["pooled", "slices", "flat"]
CONV_MODES: tuple[ConvMode, ...] = get_args(ConvMode)

_BLOCK_ELEMENTS = 1 << 22
_LEAST_SAMPLE, _MOST_SAMPLE, _LEAST_ROWS = 1 << 14, 1 << 17, 4


def block_rows(columns: int, slices: int) -> int:
    # Blocks shorter than they are wide would spend their time adding up Gram matrices.
    return max(columns, _BLOCK_ELEMENTS // (columns * slices))


@dataclass(frozen=True)
class Matrix:
    """A layer as `rf` matrices of N >= M rows and columns, one for each kernel position."""

    name: str
    role: Role
    stored_shape: tuple[int, ...]
    dtype: str
    reader: Reader
    tensor: str = ""  # the name in the source of the tensor that it comes from
    scheme: str | None = None  # how that was decoded
    scattered: bool = False  # a few rows cost as much to read as all of them
    rank: int | None = None  # of a product, read as this many rows with the same singular values
    axes: str = ""  # of the tensor that it comes from: see layout/axes.py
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

    @property
    def held_bytes(self) -> int:
        """What `blocks` holds throughout. Decoded weights are counted as float32."""
        if self.shape[0] >= self.shape[1] and not self.scattered:
            return 0
        width = {"float64": 8, "float16": 2, "bfloat16": 2}.get(
            "" if self.scheme else self.dtype, 4
        )
        return width * math.prod(self.stored_shape)

    def views(self, conv: ConvMode) -> list["Matrix"]:
        if self.role != "conv" or conv == "pooled":
            return [self]
        if conv == "flat":
            return [replace(self, flat=True)]
        return [
            replace(self, name=f"{self.name}:{','.join(map(str, index))}", position=position)
            for position, index in enumerate(np.ndindex(self.stored_shape[2:]))
        ]

    def loaded(self) -> "Matrix":
        """For a worker: if rows can only be had all at once, read them now and not each time."""
        if not self.scattered:
            return self
        return replace(
            self, reader=ArrayReader(self.reader.rows(0, self.rank or self.stored_shape[0]))
        )

    def blocks(self, convert: Callable[[NDArray[Any]], Any] = widen) -> Iterator[Floats]:
        """Yield the matrices a few rows at a time, as arrays of shape (rf, rows, M).

        Those of a low-rank product are its small core, and have `rank` columns.
        """
        rows, columns = self.rank or self.shape[0], self.shape[1]
        long, short = max(rows, columns), min(rows, columns)
        step = block_rows(short, self.rf)
        spans = [(start, min(start + step, long)) for start in range(0, long, step)]
        if rows == long and not self.scattered:
            for start, stop in spans:
                yield convert(self._by_position(start, stop))
            return
        # The columns of a wide tensor are scattered through its storage too: read it whole.
        whole = self._by_position(0, rows)
        for start, stop in spans:
            if rows == long:
                yield convert(whole[:, start:stop])
            else:
                yield convert(whole[:, :, start:stop]).swapaxes(1, 2)

    def leading_rows(self) -> Floats:
        """A sample of the stored tensor: about a sixteenth of it, a flat row for each output."""
        rows, length = self.rank or self.stored_shape[0], math.prod(self.stored_shape[1:])
        wanted = min(max(rows * length // 16, _LEAST_SAMPLE), _MOST_SAMPLE)
        count = min(max(wanted // length, _LEAST_ROWS), rows)
        return widen(self.reader.rows(0, count).reshape(count, length))

    def _by_position(self, start: int, stop: int) -> NDArray[Any]:
        stored = self.reader.rows(start, stop).reshape(stop - start, self.shape[1], -1)
        if self.position is not None:
            stored = stored[:, :, self.position, None]
        return np.moveaxis(stored, 2, 0)
