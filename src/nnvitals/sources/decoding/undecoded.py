"""Codes and factors that no decoder took. They are skipped, never read as they are."""

import re
from dataclasses import replace

from nnvitals.sources.decoding.parts import Parts
from nnvitals.sources.tensor import Tensor

FLOATS = ("float64", "float32", "float16", "bfloat16")

# Values of quant_method whose codes and scales mean what our decoders take them to.
_KNOWN_METHODS = re.compile(
    r"|awq|gptq|bitsandbytes\w*|compressed[-_]tensors|(fbgemm_|mx)?fp8|mxfp4|modelopt\w*|w8a8_\w+"
    r"|(intel/)?auto[-_]round"
)
# The main tensor of a scheme, for when no config names it.
_MAIN_TENSORS = {
    "codes": "AQLM",
    "W_q": "HQQ",
    "q_weight": "EXL2",
    "trellis": "EXL3",
    "B": "Marlin",
    "_data": "quanto",
    "_weight_qdata": "torchao",
    "bitmask": "compressed-tensors' sparse format",
}
_CODES = re.compile(r"q?weight(_packed)?|kernel|" + "|".join(_MAIN_TENSORS))
# bitsandbytes may label packed codes as floats; only these companions give them away.
_PACKED_COMPANION = re.compile(r"(.*)\.(absmax|quant_map|quant_state\.\w+)")
_QUANTISATION_DATA = re.compile(
    r"(^|[._])(q?scales|(weight|input|output|kernel)_(global_)?scale(_inv|_2)?|scale_(inv|weight)"
    r"|q?zeros|zero_point|absmax|quant_map|g_idx|SCB|codebooks)$"
)
_FACTOR = re.compile(r"(^|\.)(\w*weight\w*_orig|parametrizations\.\w+\.(original\d*|\d+\..+))$")


def foreign_method(tensor: Tensor, parts: Parts) -> str | None:
    """Name the scheme of this tensor, if it holds the codes of one that is not decoded."""
    if not _is_integer(tensor) or re.search(r"(ids|index|idxs|mask)$", tensor.name):
        return None
    method = str(parts.settings.get("quant_method") or "").lower()
    return _MAIN_TENSORS.get(tensor.leaf) if _KNOWN_METHODS.fullmatch(method) else method


def explain_undecoded(tensors: list[Tensor]) -> list[Tensor]:
    """Give a reason to each tensor whose stored values are still not weights."""
    left = [tensor for tensor in tensors if not (tensor.scheme or tensor.aside)]
    quantised = {t.module for t in left if _is_integer(t) and _CODES.fullmatch(t.leaf)}
    packed = {
        match[1]
        for t in left
        if len(t.shape) < 2 and (match := _PACKED_COMPANION.fullmatch(t.name))
    }

    def explained(tensor: Tensor) -> Tensor:
        if tensor.scheme or tensor.aside:
            return tensor
        is_codes = _CODES.fullmatch(tensor.leaf) or tensor.leaf == "bias"
        beside_codes = tensor.module in quantised and tensor.module and not is_codes
        if beside_codes or _QUANTISATION_DATA.search(tensor.leaf):
            return replace(tensor, aside="scale or other data of a quantised layer")
        if tensor.problem or len(tensor.shape) < 2:
            return tensor
        return replace(tensor, problem=why) if (why := _obstacle(tensor, packed)) else tensor

    return list(map(explained, tensors))


def _obstacle(tensor: Tensor, packed: set[str]) -> str | None:
    if tensor.name in packed:
        return "packed quantised codes of bitsandbytes, without the state that decodes them"
    if _is_integer(tensor):
        return f"{tensor.dtype} holds indices, or quantised codes with no scales that are known"
    if tensor.dtype not in FLOATS:
        return f"{tensor.dtype} is not a supported type for weights"
    if ("orig" in tensor.leaf or "parametrizations" in tensor.name) and _FACTOR.search(tensor.name):
        return "part of a reparametrised weight, whose function is not in the checkpoint"
    return None


def _is_integer(tensor: Tensor) -> bool:
    """Small floats count too: they are codes until they are scaled."""
    return tensor.dtype not in FLOATS and bool(
        re.match(r"q?u?int|(float|type F)[468]", tensor.dtype)
    )
