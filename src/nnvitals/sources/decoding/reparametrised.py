"""torch's weight norm, spectral norm and pruning, in their old and new spellings."""

import re
from dataclasses import replace

import numpy as np

from nnvitals.sources.decoding.formulas import computed, decoded, expect
from nnvitals.sources.decoding.numbers import Array, read
from nnvitals.sources.decoding.parts import Parts
from nnvitals.sources.decoding.undecoded import FLOATS
from nnvitals.sources.tensor import Tensor

_PARAMETRISED = re.compile(r"((?:.*\.)?)parametrizations\.(\w+)\.original1?")


def decode(stored: Tensor, parts: Parts) -> Tensor | None:
    if match := _PARAMETRISED.fullmatch(stored.name):
        name = match[1] + match[2]
        gain, left, right, mask = map(stored.sibling, ("original0", "0._u", "0._v", "0.mask"))
        chained = parts.peek(*map(stored.sibling, ("1._u", "1.mask", "1.base")))
    else:
        name = stored.name.rpartition("_")[0]
        gain, left, right, mask = (f"{name}_{part}" for part in ("g", "u", "v", "mask"))
        chained = parts.peek(f"{name[:-2]}_g") if name.endswith("_v") else None
    if chained or stored.dtype not in FLOATS:  # the first of two functions is not the weight
        return None

    if stored.name.endswith(("_v", "1")):  # alone, a weight_v is an attention layer's value matrix
        if not (length := parts.take(gain)):
            return None
        sizes = length.shape or (1,) * len(stored.shape)
        along = [axis for axis, size in enumerate(sizes) if size > 1]
        expect(len(sizes) == len(stored.shape) and len(along) < 2, "weight norm")
        expect(all(sizes[axis] == stored.shape[axis] for axis in along), "weight norm")
        weights = computed(stored, stored.shape, _weight_norm, stored, length, sizes)
        scheme = "weight norm"
    elif parts.has(left, right):
        weights = computed(stored, stored.shape, _spectral, stored, *map(parts.need, (left, right)))
        scheme = "spectral norm"
    elif kept := parts.take(mask):
        expect(kept.shape == stored.shape, "pruning")
        weights, scheme = computed(stored, stored.shape, _pruned, stored, kept), "pruned"
    else:
        return None
    # It is no longer the same as another tensor that shares its stored values.
    weights = replace(weights, storage=None, scattered=stored.scattered or scheme != "pruned")
    return decoded(weights, scheme, name)


def _weight_norm(
    start: int, stop: int, direction: Tensor, length: Tensor, sizes: tuple[int, ...]
) -> Array:
    values = read(direction).astype(np.float64)
    across = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    values *= read(length).reshape(sizes) / np.sqrt(np.square(values).sum(across, keepdims=True))
    return values[start:stop]


def _spectral(start: int, stop: int, stored: Tensor, left: Tensor, right: Tensor) -> Array:
    values, u, v = read(stored).astype(np.float64), read(left), read(right)
    # A transposed convolution is unfolded along its second axis, which the file does not record.
    # Where both fit, u and v are singular vectors of only one, and give it the larger product.
    axes = [axis for axis, size in enumerate(stored.shape[:2]) if size == u.size]
    expect(axes and u.size * v.size == stored.size, "spectral norm")
    products = [u @ np.moveaxis(values, axis, 0).reshape(u.size, -1) @ v for axis in axes]
    return values[start:stop] / float(max(products, key=abs))


def _pruned(start: int, stop: int, stored: Tensor, mask: Tensor) -> Array:
    return read(stored, start, stop) * read(mask, start, stop)
