"""Cutting and turning a tensor of known axes into matrices, or kernels in torch's order."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.sources.tensor import Reader, Shape, Tensor

_CHUNK_ELEMENTS = 1 << 23

# Matrices, each with what it adds to the name of the tensor that they come from.
Labelled = list[tuple[str, Tensor]]


@dataclass(frozen=True)
class Unstacked:
    """One layer or expert of a stack."""

    stack: Reader
    index: tuple[int | slice, ...]
    step: int  # how many of the stack's rows to hold at once

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        first, *rest = self.index
        if isinstance(first, int):
            return self.stack.rows(first, first + 1)[(0, *rest)][start:stop]
        chunks = ((top, min(top + self.step, stop)) for top in range(start, stop, self.step))
        return np.concatenate([self.stack.rows(*rows)[self.index].copy() for rows in chunks])


@dataclass(frozen=True)
class Turned:
    stored: Reader
    length: int
    order: Shape
    shape: Shape

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        whole = self.stored.rows(0, self.length)
        return whole.transpose(self.order).reshape(self.shape)[start:stop]


def count_parts(shape: Shape, axes: str) -> int:
    return math.prod(n for n, axis in zip(shape, axes, strict=True) if axis == "s")


def part_shape(shape: Shape, axes: str) -> Shape:
    """A matrix keeps the order of its two sides. A kernel is (out, in, *kernel)."""
    return tuple(math.prod(shape[axis] for axis in group) for group in _groups(axes))


def arrange(tensor: Tensor, axes: str) -> Labelled:
    """Return each matrix or kernel of a tensor."""
    if "s" not in axes:
        return [("", _turned(tensor, axes))]
    shape = tuple(n for n, axis in zip(tensor.shape, axes, strict=True) if axis != "s")
    choices: list[Any] = [
        range(n) if axis == "s" else [slice(None)]
        for n, axis in zip(tensor.shape, axes, strict=True)
    ]
    step = tensor.shape[0] if tensor.scattered else _CHUNK_ELEMENTS * tensor.shape[0] // tensor.size
    parts = []
    for index in itertools.product(*choices):
        if pick := getattr(tensor.reader, "at", None):  # some containers can do better
            part = replace(tensor, shape=shape, reader=pick(index))
        else:
            reader = Unstacked(tensor.reader, index, max(step, 1))
            whole = tensor.scattered or axes[0] == "s"
            part = replace(tensor, shape=shape, reader=reader, scattered=whole)
        label = "".join(f".{i}" for i in index if isinstance(i, int))
        parts.append((label, _turned(part, axes.replace("s", ""))))
    return parts if len(parts) > 1 else [("", parts[0][1])]


def _turned(tensor: Tensor, axes: str) -> Tensor:
    groups = _groups(axes)
    if groups == [[axis] for axis in range(len(axes))]:
        return tensor
    order, shape = tuple(itertools.chain(*groups)), part_shape(tensor.shape, axes)
    reader = Turned(tensor.reader, tensor.shape[0], order, shape)
    return replace(tensor, shape=shape, reader=reader, scattered=True)


def _groups(axes: str) -> list[list[int]]:
    """Return the stored axes that make up each arranged one."""
    sides = [[i for i, axis in enumerate(axes) if axis == side] for side in "oi"]
    kernel = [[i] for i, axis in enumerate(axes) if axis not in "ois"]
    return sides + kernel if kernel else sorted(sides)
