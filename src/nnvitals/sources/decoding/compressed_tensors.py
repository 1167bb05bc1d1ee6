"""compressed-tensors' packed integers. Its other formats are in `scaled` and `fp4`."""

import numpy as np

from nnvitals.errors import InputError
from nnvitals.sources.decoding.formulas import (
    block_of,
    computed,
    decoded,
    dequantised,
    expect,
    transposed,
    unpacked,
)
from nnvitals.sources.decoding.numbers import Array, read
from nnvitals.sources.decoding.parts import Parts
from nnvitals.sources.tensor import Tensor

_SCHEME = "compressed-tensors"


def decode(words: Tensor, parts: Parts) -> Tensor:
    name = words.sibling("weight")
    scale, stored_shape = parts.need(f"{name}_scale"), parts.need(f"{name}_shape")
    expect(stored_shape.shape == (len(words.shape),), _SCHEME)
    *leading, width = map(int, read(stored_shape))
    expect(tuple(leading) == words.shape[:-1], _SCHEME)

    # Older versions filled each word with whole codes, which differs unless 32 is a multiple.
    fitting = [bits for bits in range(1, 9) if -(-width * bits // 32) == words.shape[-1]]
    if len(fitting) > 1:
        fitting = [bits for bits in fitting if bits in parts.declared("num_bits")]
    if len(fitting) != 1:
        raise InputError(f"{_SCHEME} codes whose width in bits cannot be told")
    [bits] = fitting
    codes = unpacked(words, bits, width, less=1 << bits - 1)

    zero = parts.take(f"{name}_zero_point")
    if zero and zero.dtype == "int32":  # packed along the rows
        expect(len(zero.shape) > 1 and zero.shape[-2] == -(-leading[-1] * bits // 32), _SCHEME)
        zero = transposed(unpacked(transposed(zero), bits, leading[-1], less=1 << bits - 1))
    block = block_of(codes, scale, parts.declared("group_size", "block_structure"))
    if groups := parts.take(f"{name}_g_idx"):
        expect(groups.shape == (width,), _SCHEME)
        scale, zero = _by_column(scale, groups), zero and _by_column(zero, groups)
        block = (*block[:-1], 1)
    return decoded(dequantised(codes, scale, zero, block), f"{_SCHEME} int{bits}", name)


def _by_column(by_group: Tensor, groups: Tensor) -> Tensor:
    return computed(by_group, (*by_group.shape[:-1], groups.size), _take, by_group, groups)


def _take(start: int, stop: int, by_group: Tensor, groups: Tensor) -> Array:
    if (index := read(groups)).min() < 0:
        raise InputError("its columns were never assigned to groups")
    return np.take(read(by_group, start, stop), index, axis=-1)
