"""AWQ's GEMM format: eight 4-bit outputs in each word, interleaved."""

import numpy as np

from nnvitals.errors import InputError
from nnvitals.sources.decoding.formulas import (
    block_of,
    computed,
    decoded,
    dequantised,
    expect,
    transposed,
)
from nnvitals.sources.decoding.numbers import Array, raw, unpack
from nnvitals.sources.decoding.parts import Parts
from nnvitals.sources.tensor import Tensor

_PLACE_OF_OUTPUT = np.argsort([0, 2, 4, 6, 1, 3, 5, 7])


def decode(words: Tensor, parts: Parts) -> Tensor:
    scale, zero = parts.need(words.sibling("scales")), parts.need(words.sibling("qzeros"))
    version = str(parts.settings.get("version") or parts.settings.get("format") or "gemm")
    if parts.settings.get("quant_method", "awq") == "awq" and not version.lower().endswith("gemm"):
        raise InputError(f"quantised by AWQ in its {version} format, which is not decoded")
    expect(scale.shape == (zero.shape[0], 8 * zero.shape[1]), "GPTQ or AWQ")
    expect(words.shape[1] == zero.shape[1], "GPTQ or AWQ")
    codes, zero, scale = _by_output(words), _by_output(zero), transposed(scale)
    block = block_of(codes, scale, parts.declared("group_size", "q_group_size"))
    return decoded(dequantised(codes, scale, zero, block), "awq int4", words.sibling("weight"))


def _by_output(words: Tensor) -> Tensor:
    return computed(words, (8 * words.shape[1], words.shape[0]), _rows, words)


def _rows(start: int, stop: int, words: Tensor) -> Array:
    codes = unpack(raw(words)[:, start // 8 : -(-stop // 8)], 4)
    outputs = np.arange(start, stop) - start // 8 * 8
    return codes.T.take(outputs // 8 * 8 + _PLACE_OF_OUTPUT[outputs % 8], axis=0)
