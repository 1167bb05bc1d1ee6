"""Tensors whose rows are computed when a worker asks. Decoders are built by composing these."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnvitals.errors import InputError
from nnvitals.sources.decoding.numbers import Array, raw, read, small_floats, unpack
from nnvitals.sources.tensor import Shape, Tensor


@dataclass(frozen=True)
class Formula:
    function: Callable[..., Array]  # of start, stop and the operands
    operands: tuple[Any, ...]

    def rows(self, start: int, stop: int) -> Array:
        with np.errstate(all="ignore"):  # the layer is then reported as non-finite
            return self.function(start, stop, *self.operands)


def computed(like: Tensor, shape: Shape, function: Callable[..., Array], *operands: Any) -> Tensor:
    return replace(like, shape=shape, reader=Formula(function, operands), recipe=None)


def decoded(weights: Tensor, scheme: str, name: str | None = None) -> Tensor:
    """Label the finished weights."""
    return replace(weights.named(name or weights.name), scheme=scheme, buffer=False)


def expect(condition: object, scheme: str) -> None:
    if not condition:
        raise InputError(f"looks like {scheme}, but the shapes of its parts do not fit that scheme")


def reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    if tensor.size != math.prod(shape):
        raise InputError(f"quantised, but {tensor.leaf} of shape {tensor.shape} does not fit it")
    return tensor if tensor.shape == shape else computed(tensor, shape, _reshape, tensor, shape)


def _reshape(start: int, stop: int, tensor: Tensor, shape: Shape) -> Array:
    rows, spare = divmod((*tensor.shape, 1)[0], shape[0])  # stored rows in each of the new ones
    if spare:
        return read(tensor).reshape(shape)[start:stop]
    return read(tensor, start * rows, stop * rows).reshape(stop - start, *shape[1:])


def transposed(tensor: Tensor) -> Tensor:
    """Exchange the last two axes."""
    *stack, rows, columns = tensor.shape
    return computed(tensor, (*stack, columns, rows), _transpose, tensor)


def _transpose(start: int, stop: int, tensor: Tensor) -> Array:
    if len(tensor.shape) > 2:
        return read(tensor, start, stop).swapaxes(-1, -2)
    return read(tensor).T[start:stop]


def unpacked(words: Tensor, bits: int, width: int, less: int = 0) -> Tensor:
    """The first `width` codes along the last axis, each reduced by `less`."""
    return computed(words, (*words.shape[:-1], width), _unpack, words, bits, width, less)


def _unpack(start: int, stop: int, words: Tensor, bits: int, width: int, less: int) -> Array:
    codes = unpack(raw(words, start, stop), bits)[..., :width]
    return np.subtract(codes, less, dtype=np.int16) if less else codes


def as_floats(codes: Tensor, dtype: str) -> Tensor:
    """Read unsigned integers as the bits of a small float."""
    return computed(codes, codes.shape, _look_up, codes, dtype)


def _look_up(start: int, stop: int, codes: Tensor, dtype: str) -> Array:
    return small_floats(dtype)[raw(codes, start, stop)]


def blockwise(operation: np.ufunc, tensor: Tensor, operand: Tensor, block: Shape) -> Tensor:
    """Combine each block of `tensor` with one value. Blocks at the far edges may be partial."""
    counts = tuple(-(-n // size) for n, size in zip(tensor.shape, block, strict=True))
    if len(operand.shape) == len(counts) and operand.shape != counts:
        raise InputError(f"quantised, but {operand.leaf} of shape {operand.shape} does not fit it")
    operand = reshaped(operand, counts)
    return computed(tensor, tensor.shape, _blockwise, operation, tensor, operand, block)


def _blockwise(
    start: int, stop: int, operation: np.ufunc, tensor: Tensor, operand: Tensor, block: Shape
) -> Array:
    rows = np.arange(start, stop) // block[0]
    values = read(operand, int(rows[0]), int(rows[-1]) + 1)
    for axis, size in enumerate(block):
        if size > 1 and values.shape[axis] > 1:
            index = np.arange(tensor.shape[axis]) // size if axis else rows - rows[0]
            values = values.take(index, axis)
    result: Array = operation(read(tensor, start, stop), values, dtype=np.float32)
    return result


def dequantised(codes: Tensor, scale: Tensor, zero: Tensor | None, block: Shape) -> Tensor:
    """(code - zero) * scale. A scale of bytes holds exponents, as the MX formats store it."""
    if scale.dtype == "uint8":
        scale = as_floats(scale, "float8_e8m0fnu")
    if zero:
        codes = blockwise(np.subtract, codes, zero, block if zero.size > 1 else codes.shape)
    return blockwise(np.multiply, codes, scale, block)


def block_of(codes: Tensor, scale: Tensor, declared: Sequence[object]) -> Shape:
    """Return how many codes share a scale along each axis, given the sizes that are declared.

    Division cannot tell: 200 rows with two scales are blocks of 128 and 72, not of 100.
    """
    if scale.size == 1:
        return codes.shape
    expect(len(scale.shape) <= len(codes.shape), "a scaled type")
    counts = scale.shape + (1,) * (len(codes.shape) - len(scale.shape))
    block = []
    for axis, (length, count) in enumerate(zip(codes.shape, counts, strict=True)):
        expect(count and (len(scale.shape) == len(counts) or count in (1, length)), "a scaled type")
        sizes = [_along(size, axis - len(counts)) for size in declared]
        fitting = {size for size in sizes if size and -(-length // size) == count}
        even, spare = divmod(length, count)
        if count == 1 or (not fitting and not spare and even.bit_count() == 1):
            fitting = {even}
        if len(fitting) != 1:
            raise InputError(
                "scaled in blocks of unknown size: keep beside the weights the config.json that "
                "gives their weight_block_size or group_size"
            )
        block.append(fitting.pop())
    return tuple(block)


def _along(size: object, axis: int) -> int:
    """A declared block size along an axis counted from the end, or 0. A lone number is a group."""
    sizes = size if isinstance(size, list | tuple) else [size]
    found = sizes[axis] if len(sizes) >= -axis else 0
    return found if type(found) is int and found > 0 else 0
