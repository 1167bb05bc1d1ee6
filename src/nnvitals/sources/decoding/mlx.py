"""MLX: codes packed into uint32 along each row, then code * scale + bias for each group."""

import numpy as np

from nnvitals.errors import InputError
from nnvitals.sources.decoding.formulas import blockwise, decoded, dequantised, expect, unpacked
from nnvitals.sources.decoding.fp4 import fp4_groups
from nnvitals.sources.decoding.parts import Parts
from nnvitals.sources.tensor import Tensor


def decode(words: Tensor, parts: Parts) -> Tensor | None:
    if not (scale := parts.take(words.sibling("scales"))):
        return None
    own = parts.settings.get(words.module)
    settings = own if isinstance(own, dict) else parts.settings
    bits, group, mode = settings.get("bits"), settings.get("group_size"), settings.get("mode")
    if type(bits) is not int or type(group) is not int or not (0 < bits <= 8 and group > 0):
        raise InputError("MLX codes: keep beside them the config.json that gives their bits")
    width = words.shape[-1] * 32 // bits
    expect(scale.shape == (*words.shape[:-1], width / group), "MLX")
    if mode == "mxfp4":
        return decoded(fp4_groups(words, width, scale), "mxfp4")
    if mode not in (None, "affine"):
        raise InputError(f"quantised by MLX as {mode}, which is not decoded")
    block = (*[1] * (len(words.shape) - 1), group)
    scaled = dequantised(unpacked(words, bits, width), scale, None, block)
    weights = blockwise(np.add, scaled, parts.need(words.sibling("biases")), block)
    return decoded(weights, f"mlx int{bits}")
