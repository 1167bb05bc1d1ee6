"""bitsandbytes: 4-bit indices into a table, in blocks that ignore rows; or int8 with row maxima."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nnvitals.sources import limits
from nnvitals.sources.decoding.formulas import computed, decoded, expect
from nnvitals.sources.decoding.numbers import Array, raw, read
from nnvitals.sources.decoding.parts import Parts
from nnvitals.sources.storage.strided import element_type
from nnvitals.sources.tensor import Shape, Tensor

_SCHEME = "bitsandbytes"


def decode(codes: Tensor, parts: Parts) -> Tensor | None:
    if codes.dtype == "int8" and (maxima := parts.take(codes.sibling("SCB"))):
        tiling = parts.take(codes.sibling("weight_format"))  # some versions kept a GPU's tiles
        expect(maxima.shape == codes.shape[:-1] and not (tiling and read(tiling).any()), _SCHEME)
        return decoded(computed(codes, codes.shape, _int8, codes, maxima), f"{_SCHEME} int8")
    for kind in "nf4", "fp4":
        if state := parts.take(f"{codes.name}.quant_state.bitsandbytes__{kind}"):
            expect(state.dtype == "uint8" and state.size < 10_000, _SCHEME)
            settings = limits.parse_json(raw(state).tobytes())
            return decoded(_four_bit(codes, settings, parts), f"{_SCHEME} {kind}")
    return None


def _int8(start: int, stop: int, codes: Tensor, maxima: Tensor) -> Array:
    return read(codes, start, stop) * (read(maxima, start, stop)[..., np.newaxis] / 127)


def _four_bit(codes: Tensor, settings: Any, parts: Parts) -> Tensor:
    expect(isinstance(settings, dict) and isinstance(settings.get("shape"), list), _SCHEME)
    shape, block = tuple(settings["shape"]), settings.get("blocksize")
    expect(shape and all(type(n) is int and n > 0 for n in (*shape, block)), _SCHEME)
    maxima, table = parts.need(f"{codes.name}.absmax"), parts.need(f"{codes.name}.quant_map")
    count, element = math.prod(shape), element_type(codes.dtype)
    expect(element and codes.size * element.itemsize == -(-count // 2), _SCHEME)
    expect(maxima.shape == (-(-count // block),) and table.shape == (16,), _SCHEME)
    if maxima.dtype == "uint8":  # the maxima are themselves quantised
        nested = [parts.need(f"{codes.name}.nested_{part}") for part in ("absmax", "quant_map")]
        numbers = settings.get("nested_blocksize"), settings.get("nested_offset")
        maxima = computed(maxima, maxima.shape, _nested, maxima, *nested, *numbers)
    # A tensor of one row is all read each time, and is never worth reading in parts.
    weights = computed(codes, shape, _rows, codes, maxima, table, shape, block)
    return replace(weights, scattered=codes.scattered or codes.shape[0] == 1)


def _nested(
    start: int, stop: int, codes: Tensor, maxima: Tensor, table: Tensor, block: int, offset: float
) -> Array:
    scales = read(maxima)[np.arange(start, stop) // block]
    return read(table)[raw(codes, start, stop)] * scales + np.float32(offset)  # type: ignore[no-any-return]


def _rows(
    start: int, stop: int, codes: Tensor, maxima: Tensor, table: Tensor, shape: Shape, block: int
) -> Array:
    width = math.prod(shape[1:])
    first, last = start * width // block, -(-stop * width // block)
    # Whole blocks, in whole rows of whatever type the bytes are labelled as.
    per_row = -(-math.prod(shape) // 2) // codes.shape[0] * 2
    top, bottom = first * block // per_row, min(-(-last * block // per_row), codes.shape[0])
    data = np.ascontiguousarray(raw(codes, top, bottom)).reshape(-1).view(np.uint8)
    values, pairs = read(table), np.arange(256)
    both = np.stack([values[pairs >> 4], values[pairs & 15]], axis=1)  # the high half comes first
    weights = both.take(data, axis=0).reshape(-1)[first * block - top * per_row :]
    weights = weights[: (last - first) * block]
    weights *= read(maxima, first, last).repeat(min(block, weights.size))[: weights.size]
    return weights[start * width - first * block :][: (stop - start) * width].reshape(
        -1, *shape[1:]
    )
