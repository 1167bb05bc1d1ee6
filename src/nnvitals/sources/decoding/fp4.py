"""MXFP4 and NVFP4: two 4-bit floats in each byte, low half first, with a scale for each group."""

import numpy as np

from nnvitals.sources.decoding.formulas import (
    as_floats,
    blockwise,
    decoded,
    dequantised,
    expect,
    reshaped,
    transposed,
    unpacked,
)
from nnvitals.sources.decoding.parts import Parts
from nnvitals.sources.tensor import Tensor


def decode(codes: Tensor, parts: Parts) -> Tensor | None:
    if codes.name.endswith("_blocks"):  # gpt-oss: (experts, out, groups, 16 bytes)
        name = codes.name.removesuffix("_blocks")
        scales = parts.need(f"{name}_scales")
        expect(len(codes.shape) > 2 and codes.shape == (*scales.shape, 16), "MXFP4")
        rows = reshaped(codes, (*codes.shape[:-2], codes.shape[-2] * 16))
        # The unquantised model has its outputs last.
        return decoded(transposed(fp4_groups(rows, 2 * rows.shape[-1], scales)), "mxfp4", name)

    name = codes.sibling("weight")
    if codes.dtype == "int8":
        return _labelled_as_int8(codes, parts)
    scale = parts.take(f"{name}_scale")
    if not scale or scale.dtype not in ("uint8", "float8_e8m0fnu", "float8_e4m3fn"):
        return None
    expect(not parts.has(f"{name}_codebook"), "FP4")
    weights = fp4_groups(codes, 2 * codes.shape[-1], scale)
    if scale.dtype != "float8_e4m3fn":
        return decoded(weights, "mxfp4", name)
    # ModelOpt stores a factor for the whole tensor, and compressed-tensors its inverse.
    factor = parts.take(f"{name}_scale_2")
    overall = factor or parts.need(f"{name}_global_scale")
    weights = blockwise(np.multiply if factor else np.divide, weights, overall, weights.shape)
    return decoded(weights, "nvfp4", name)


def _labelled_as_int8(codes: Tensor, parts: Parts) -> Tensor | None:
    """The 4-bit experts of an fp8 model. Only their scales tell them from real int8."""
    scale = parts.peek(f"{codes.name}_scale_inv", codes.sibling("scale"), f"{codes.name}_scale")
    in_fp8_model = parts.settings.get("quant_method") == "fp8"
    if not scale or not (in_fp8_model or scale.dtype in ("uint8", "float8_e8m0fnu")):
        return None
    return decoded(fp4_groups(codes, 2 * codes.shape[-1], parts.need(scale.name)), "mxfp4")


def fp4_groups(packed: Tensor, width: int, scale: Tensor) -> Tensor:
    group = 16 if scale.dtype == "float8_e4m3fn" else 32
    expect(scale.shape == (*packed.shape[:-1], -(-width // group)), "FP4")
    values = as_floats(unpacked(packed, 4, width), "float4_e2m1fn")
    return dequantised(values, scale, None, (*[1] * (len(packed.shape) - 1), group))
