"""Which stored numbers are the weights themselves, and widening those to float64.

Codes and factors are skipped rather than read as they are: their spectra look believable, and are
not the layer's.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.numeric import Floats
from nnvitals.sources.tensor import Tensor

WEIGHT_DTYPES = ("float64", "float32", "float16", "bfloat16")

_CODES = re.compile(r"q?weight(_packed)?|codes|W_q|trellis")
# bitsandbytes may label packed codes as floats; only these companions give them away.
_PACKED_COMPANION = re.compile(r"(.*)\.(absmax|quant_map|quant_state\.\w+)")
_QUANTISATION_DATA = re.compile(
    r"(^|[._])(q?scales|(weight|input|output)_(global_)?scale(_inv|_2)?|scale_(inv|weight)"
    r"|q?zeros|zero_point|absmax|quant_map|g_idx|SCB|codebooks)$"
)
_FACTOR = re.compile(r"(^|\.)(\w*weight\w*_orig|parametrizations\..+\.original\d*)$")
_ADAPTER_FACTOR = re.compile(r"(^|[._])lora[._](embedding_)?(A|B|a|b|down|up)(\.|$)")


class Decoder:
    """Judges each tensor of one checkpoint, in the light of the others."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        self._quantised_modules = set[str]()
        self._packed = set[str]()
        self._names = set[str]()
        for tensor in tensors:
            self._names.add(tensor.name)
            if tensor.dtype not in WEIGHT_DTYPES and _CODES.fullmatch(tensor.leaf):
                self._quantised_modules.add(tensor.module)
            if match := _PACKED_COMPANION.fullmatch(tensor.name):
                self._packed.add(match[1])

    def describes_quantisation(self, tensor: Tensor) -> bool:
        """Whether this is a scale, zero point or the like, rather than a parameter."""
        beside_codes = tensor.module in self._quantised_modules
        return bool(_QUANTISATION_DATA.search(tensor.name)) or (
            beside_codes and tensor.leaf in ("scale", "zero", "biases")
        )

    def obstacle(self, tensor: Tensor) -> str | None:
        """Why the values of this matrix cannot be taken as weights, if they cannot."""
        if tensor.name in self._packed:
            return "packed quantised codes, not weights: dequantise the model first"
        if re.match(r"q?u?int|(float|type F)[468](_|$)", tensor.dtype):
            return f"{tensor.dtype} holds quantised codes or indices, not weights"
        if tensor.dtype not in WEIGHT_DTYPES:
            return f"{tensor.dtype} is not a supported type for weights"
        if _FACTOR.search(tensor.name) or self._is_weight_norm(tensor):
            return "only part of a reparametrised weight (weight norm, spectral norm or pruning)"
        if _ADAPTER_FACTOR.search(tensor.name):
            return "one factor of a LoRA update: merge the adapter first"
        return None

    def _is_weight_norm(self, tensor: Tensor) -> bool:
        """Alone, a "weight_v" is an attention layer's value matrix."""
        stem, _, part = tensor.name.rpartition("_")
        paired = {f"{stem}_g", f"{stem}_v"} <= self._names
        return part in ("g", "v") and "weight" in tensor.leaf and paired


def widen(stored: NDArray[Any]) -> Floats:
    """Return weights as contiguous float64. The result may share the caller's memory."""
    if stored.dtype.kind == "u":  # bfloat16 is the upper half of a float32
        stored = np.left_shift(stored, 16, dtype=np.uint32).view(np.float32)
    with np.errstate(invalid="ignore"):  # signalling NaNs are reported with the other NaNs
        return np.ascontiguousarray(stored, dtype=np.float64)
