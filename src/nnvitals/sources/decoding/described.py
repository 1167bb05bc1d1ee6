"""Quantisation that the container describes: GGUF's block types and ONNX's operators."""

from dataclasses import replace

import numpy as np

from nnvitals.errors import InputError
from nnvitals.sources.decoding.formulas import (
    computed,
    decoded,
    dequantised,
    expect,
    reshaped,
    unpacked,
)
from nnvitals.sources.decoding.numbers import Array, raw, unpack
from nnvitals.sources.decoding.parts import Parts
from nnvitals.sources.recipes import Linear, PackedRows
from nnvitals.sources.tensor import Tensor


def decode(codes: Tensor, parts: Parts) -> Tensor:
    if isinstance(codes.recipe, Linear):
        return decoded(_linear(codes, codes.recipe), f"onnx {codes.dtype}")
    if isinstance(codes.recipe, PackedRows):
        return decoded(_packed_rows(codes, codes.recipe), f"onnx int{codes.recipe.bits}")
    return decoded(_ggml(codes, parts), f"gguf {codes.dtype}")


def _ggml(blocks: Tensor, parts: Parts) -> Tensor:
    import gguf

    kind = gguf.GGMLQuantizationType[blocks.dtype]
    try:
        gguf.dequantize(np.zeros((1, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8), kind)
    except NotImplementedError as error:
        raise InputError(f"GGUF type {kind.name}, which the gguf package cannot decode") from error
    if parts.has(blocks.sibling("scale")):
        raise InputError(f"GGUF type {kind.name} with a separate scale, which is not decoded")
    return computed(blocks, blocks.shape, _ggml_rows, blocks)


def _ggml_rows(start: int, stop: int, blocks: Tensor) -> Array:
    import gguf

    return gguf.dequantize(raw(blocks, start, stop), gguf.GGMLQuantizationType[blocks.dtype])


def _linear(codes: Tensor, recipe: Linear) -> Tensor:
    scale, zero, count = recipe.scale, recipe.zero and _whole_bytes(recipe.zero), len(codes.shape)
    axis, block = recipe.axis % count, list(codes.shape)
    if recipe.block > 0:
        block = [recipe.block if i == axis else 1 for i in range(count)]
    elif scale.size > 1 and codes.role == "recurrent":  # by direction, and perhaps by output too
        block[0], block[-1] = 1, 1 if len(scale.shape) > 1 else block[-1]
    elif scale.size > 1:
        expect(scale.size == codes.shape[axis], "ONNX quantisation")
        block[axis] = 1
        scale, zero = reshaped(scale, (scale.size,)), zero and reshaped(zero, (zero.size,))
    weights = dequantised(_whole_bytes(codes), scale, zero, tuple(block))
    return replace(weights, scattered=codes.scattered or codes.dtype.endswith("int4"))


def _whole_bytes(tensor: Tensor) -> Tensor:
    return computed(tensor, tensor.shape, _nibbles, tensor) if "int4" in tensor.dtype else tensor


def _nibbles(start: int, stop: int, tensor: Tensor) -> Array:
    codes = unpack(raw(tensor, 0, -(-tensor.size // 2)), 4)[: tensor.size].view(np.int8)
    codes = (codes ^ 8) - 8 if tensor.dtype == "int4" else codes
    return codes.reshape(tensor.shape or 1)[start:stop]


def _packed_rows(words: Tensor, recipe: PackedRows) -> Tensor:
    scale, zero, bits, rows, columns, block = recipe
    expect(bits in (2, 4, 8) and min(rows, columns, block) > 0, "MatMulNBits")
    groups = -(-columns // block)
    words = reshaped(words, (rows, groups * block * bits // 8))
    codes = unpacked(words, bits, columns, less=0 if zero else 1 << bits - 1)
    if zero and zero.dtype == "uint8":
        zero = unpacked(reshaped(zero, (rows, -(-groups * bits // 8))), bits, groups)
    zero = zero and reshaped(zero, (rows, groups))
    return dequantised(codes, reshaped(scale, (rows, groups)), zero, (1, block))
