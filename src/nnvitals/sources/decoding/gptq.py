"""GPTQ: codes packed along the inputs, with a scale and a zero point for each group of inputs."""

import numpy as np

from nnvitals.errors import InputError
from nnvitals.sources.decoding.formulas import block_of, computed, decoded, expect, transposed
from nnvitals.sources.decoding.numbers import Array, raw, read, unpack
from nnvitals.sources.decoding.parts import Parts
from nnvitals.sources.tensor import Tensor

# What to add to a stored zero point, by the config's name for the format.
_SHIFTS = {
    "gptq": 1,
    "gptq_v2": 0,
    "auto_round:auto_gptq": 1,
    "auto_round:gptqmodel": 0,
    "auto_round": 0,
}
_LABELS = ("checkpoint_format", "packing_format", "format")


def decode(words: Tensor, parts: Parts) -> Tensor | None:
    scale, zero = parts.need(words.sibling("scales")), parts.need(words.sibling("qzeros"))
    expect(len(words.shape) == len(scale.shape) == len(zero.shape) == 2, "GPTQ or AWQ")
    outputs = scale.shape[1]
    if words.shape[1] != outputs or parts.settings.get("quant_method") == "awq":
        return None
    label = str(next(filter(None, map(parts.settings.get, _LABELS)), "gptq"))
    if label not in _SHIFTS or parts.settings.get("is_marlin_format"):
        raise InputError(f"GPTQ codes rearranged for a kernel ({label}), which are not decoded")
    bits, spare = divmod(32 * zero.shape[1], outputs)
    expect(bits in (2, 3, 4, 8) and not spare and zero.shape[0] == scale.shape[0], "GPTQ")
    shape = (outputs, words.shape[0] * 32 // bits)

    groups: Tensor | int | None = parts.take(words.sibling("g_idx"))
    if isinstance(groups, Tensor):
        expect(groups.shape == shape[1:], "GPTQ")
    else:
        groups = block_of(Tensor("", shape), transposed(scale), parts.declared("group_size"))[1]
    weights = computed(words, shape, _rows, words, scale, zero, groups, bits, _SHIFTS[label])
    return decoded(weights, f"gptq int{bits}", words.sibling("weight"))


def _rows(
    start: int,
    stop: int,
    words: Tensor,
    scale: Tensor,
    zero: Tensor,
    groups: Tensor | int,
    bits: int,
    shift: int,
) -> Array:
    codes = unpack(raw(words)[:, start:stop].T, bits)
    index = np.arange(codes.shape[1]) // groups if isinstance(groups, int) else read(groups)
    zeros, middle = unpack(raw(zero), bits), 1 << bits - 1
    # Files are sometimes mislabelled. A symmetric layer shows its convention by its one zero point.
    symmetric = zeros.min() == zeros.max() and middle - 1 <= zeros.max() <= middle
    shift = middle - int(zeros.max()) if symmetric else shift
    points = (zeros[:, start:stop].T.astype(np.int16) + shift) % (1 << bits)
    steps = np.subtract(codes, points.take(index, axis=1), dtype=np.float32)
    # Otherwise the wrong convention leaves every row a whole step away from a mean of zero.
    means = steps.mean(axis=1)
    if not symmetric and 2 * np.linalg.norm(means + 2 * shift - 1) < np.linalg.norm(means):
        raise InputError(
            "its zero points are off by one: in config.json, set checkpoint_format to "
            + ("gptq_v2" if shift else "gptq")
        )
    steps *= read(scale)[:, start:stop].T.take(index, axis=1)
    return steps
