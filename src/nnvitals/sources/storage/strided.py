"""An array laid out in a file."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.sources.storage.files import File, check_range
from nnvitals.sources.tensor import Shape, Tensor


@dataclass(frozen=True)
class StridedReader:
    file: File
    offset: int
    shape: Shape
    strides: Shape  # in elements
    element: np.dtype[Any]

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        shape, width = (stop - start, *self.shape[1:]), self.element.itemsize
        offset = self.offset + start * self.strides[0] * width
        data = self.file.read(offset, extent(shape, self.strides) * width)
        return np.ndarray(shape, self.element, data, strides=[s * width for s in self.strides])


def stored_tensor(
    name: str,
    shape: Shape,
    dtype: str,
    file: File,
    offset: int,
    *,
    strides: Shape | None = None,
    byte_order: str = "<",
) -> Tensor:
    """Describe the array that starts at `offset`, which must lie within the file."""
    strides = row_major(shape) if strides is None else strides
    if len(strides) != len(shape) or not all(type(n) is int and n >= 0 for n in shape + strides):
        raise ValueError(f"the shape of {name!r} is malformed")
    if not (element := element_type(dtype, byte_order)):
        return Tensor(name, shape, dtype)
    span = extent(shape, strides)
    check_range(file, offset, span * element.itemsize)
    if span < math.prod(shape):
        return Tensor(name, shape, dtype, problem="expanded view: it repeats a few stored values")
    reader = StridedReader(file, offset, shape or (1,), strides or (1,), element)
    return Tensor(name, shape, dtype, reader, scattered=max(reader.strides) > reader.strides[0])


def element_type(dtype: str, byte_order: str = "<") -> np.dtype[Any] | None:
    """The NumPy type that holds the bits of one element, if there is one."""
    if dtype == "bfloat16" or dtype.startswith("float8"):
        dtype = "uint16" if dtype == "bfloat16" else "uint8"
    return np.dtype(byte_order + _CODES[dtype]) if dtype in _CODES else None


def row_major(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def extent(shape: Shape, strides: Shape) -> int:
    """How many elements lie from the first to the last."""
    if 0 in shape:
        return 0
    return 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))


_CODES = {
    np.dtype(code).name: code
    for code in ("b1", "c8", "c16", "f2", "f4", "f8", *(k + n for k in "iu" for n in "1248"))
}
