"""Reading stored numbers, including the kinds that NumPy lacks."""

import re
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nnvitals.numeric import Floats
from nnvitals.sources.tensor import Tensor

Array = NDArray[Any]

_HALF_CODES = 1 << 16


def widen(stored: Array, dtype: DTypeLike = np.float64) -> Floats:
    """Return weights as contiguous floats. The result may share the caller's memory."""
    with np.errstate(all="ignore"):  # signalling NaNs and overflow show in the spectrum
        if stored.dtype == np.float16 and stored.size > 4 * _HALF_CODES:
            return _look_up(np.ascontiguousarray(stored).view(np.uint16), _halves(np.dtype(dtype)))
        numbers = _from_bfloat16(stored) if stored.dtype.kind == "u" else stored
        return np.ascontiguousarray(numbers, dtype)


def raw(tensor: Tensor, start: int = 0, stop: int | None = None) -> Array:
    """Return rows as the container gives them; by default, all of them."""
    return tensor.reader.rows(start, (*tensor.shape, 1)[0] if stop is None else stop)


def read(tensor: Tensor, start: int = 0, stop: int | None = None) -> Array:
    """Return rows as integers, or as floats of at least single precision."""
    stored = raw(tensor, start, stop)
    if stored.dtype.kind == "u" and tensor.dtype == "bfloat16":
        return _from_bfloat16(stored)
    if stored.dtype.kind == "u" and tensor.dtype.startswith("float8"):
        return small_floats(tensor.dtype)[stored]
    if stored.dtype.kind in "iub" or stored.itemsize == 8:
        return stored
    return stored.astype(np.float32, copy=False)


def _from_bfloat16(bits: Array) -> Array:
    """bfloat16 is the upper half of a float32."""
    return np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)


@cache
def _halves(dtype: np.dtype[Any]) -> Array:
    """The value of each float16. NumPy takes twice as long to convert one as to look it up."""
    return np.arange(_HALF_CODES, dtype=np.uint16).view(np.float16).astype(dtype)


def _look_up(codes: Array, table: Array) -> Array:
    flat, values = codes.ravel(), np.empty(codes.size, table.dtype)
    for start in range(0, flat.size, _HALF_CODES):  # in parts, as `take` widens its indices
        part = slice(start, start + _HALF_CODES)
        table.take(flat[part], out=values[part], mode="wrap")
    return values.reshape(codes.shape)


@cache
def small_floats(dtype: str) -> Array:
    """Return the value of each code of a type such as float8_e4m3fn or float4_e2m1fn."""
    if dtype == "float8_e8m0fnu":
        return np.append(2.0 ** np.arange(-127, 128), np.nan).astype(np.float32)
    if not (match := re.fullmatch(r"float[48]_e(\d)m(\d)(fn|fnuz|)", dtype)):
        raise ValueError(f"{dtype} is not a supported type")
    exponent_bits, mantissa_bits, kind = int(match[1]), int(match[2]), match[3]
    exponent, mantissa = np.divmod(
        np.arange(1 << exponent_bits + mantissa_bits), 1 << mantissa_bits
    )
    bias = (1 << exponent_bits - 1) - (kind != "fnuz")
    sizes = ((exponent > 0) + mantissa / (1 << mantissa_bits)) * 2.0 ** (exponent.clip(1) - bias)
    if not kind:  # as in IEEE 754
        sizes[exponent == exponent[-1]] = np.nan
        sizes[-(1 << mantissa_bits)] = np.inf
    elif dtype == "float8_e4m3fn":
        sizes[-1] = np.nan
    values = np.concatenate([sizes, -sizes]).astype(np.float32)
    if kind == "fnuz":  # it has no negative zero
        values[sizes.size] = np.nan
    return values


def unpack(words: Array, bits: int) -> Array:
    """Split the last axis into codes of `bits` bits, lowest first, running on across words."""
    data = np.ascontiguousarray(words, words.dtype.newbyteorder("<")).view(np.uint8)
    if 8 % bits == 0:
        codes = [data >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)]
        return np.stack(codes, axis=-1).reshape(*data.shape[:-1], -1)
    count = data.shape[-1] * 8 // bits
    stream = np.unpackbits(data, axis=-1, count=count * bits, bitorder="little")
    digits = stream.reshape(*data.shape[:-1], count, bits)
    return sum((digits[..., i] << i for i in range(1, bits)), start=digits[..., 0])
