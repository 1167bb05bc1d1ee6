"""From stored codes and factors to the weights that a model computes with.

A misread layer still has a believable spectrum, so whatever does not fit a scheme exactly is
skipped. A new scheme is one module and one line in `SCHEMES`.
"""

import re
from dataclasses import replace
from functools import partial
from importlib import import_module

from nnvitals.errors import InputError
from nnvitals.sources.decoding.parts import Parts
from nnvitals.sources.decoding.undecoded import FLOATS, explain_undecoded, foreign_method
from nnvitals.sources.tensor import CONSUMED, Listing, Tensor

# A module with decode(tensor, parts), and the tensors worth showing it, as "name dtype".
# It returns the weights, or None if the tensor is not its own.
SCHEMES = {
    "reparametrised": r"(weight\w*_(v|orig)|\.original1?) \w+$",
    "bitsandbytes": r"",  # its codes may be labelled as any type
    "gptq": r"\bqweight int32$",
    "awq": r"\bqweight int32$",
    "mlx": r"\bweight uint32$",
    "compressed_tensors": r"\bweight_packed int32$",
    "fp4": r"(\bweight|\bweight_packed|_blocks) uint8$|\bweight int8$",
    "scaled": r" (int8|float8_e[45]\w+)$",
}
_PATTERNS = {module: re.compile(pattern) for module, pattern in SCHEMES.items()}


def decode(listing: Listing) -> Listing:
    """Replace the main tensor of each encoded layer by its weights, and set its parts aside."""
    stored = {tensor.name: tensor for tensor in listing.tensors if not tensor.aside}
    decoded, consumed = dict[str, Tensor](), set[str]()
    for tensor in stored.values():
        if len(tensor.shape) < 2 or tensor.problem or not tensor.size:
            continue
        parts = Parts(stored, partial(listing.config, tensor.name))
        try:
            weights = _decode_one(tensor, parts)
        except ValueError as error:  # InputError too
            weights = replace(tensor, problem=str(error))
        if weights:
            decoded[tensor.name] = weights
            consumed |= parts.taken
    claimed = {weights.name for name, weights in decoded.items() if weights.name != name}

    def outcome(tensor: Tensor) -> Tensor:
        if tensor.aside:
            return tensor
        if tensor.name in claimed:  # a whole module keeps the weight that it last computed
            return replace(tensor.named(f"{tensor.name} (cached)"), aside=CONSUMED)
        if tensor.name in consumed:
            return replace(tensor, aside=CONSUMED)
        return decoded.get(tensor.name, tensor)

    return replace(listing, tensors=explain_undecoded(list(map(outcome, listing.tensors))))


def _decode_one(tensor: Tensor, parts: Parts) -> Tensor | None:
    if tensor.recipe:
        modules = ["described"]
    else:
        modules = [m for m, p in _PATTERNS.items() if p.search(f"{tensor.name} {tensor.dtype}")]
        if tensor.dtype not in FLOATS and (method := foreign_method(tensor, parts)):
            raise InputError(f"quantised by {method}, which is not decoded")
    for module in modules:
        weights: Tensor | None = import_module(f"{__name__}.{module}").decode(tensor, parts)
        if weights:
            return weights
    return None
