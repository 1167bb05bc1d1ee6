"""From stored codes and factors to the weights that a model computes with.

A misread layer still has a believable spectrum, so whatever does not fit a scheme exactly is
skipped. A new scheme is one module and one line in `SCHEMES`.
"""

import re
from collections.abc import Container
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module

from nnvitals.errors import InputError
from nnvitals.sources.decoding.parts import Parts
from nnvitals.sources.decoding.undecoded import FLOATS, explain_undecoded, foreign_method
from nnvitals.sources.tensor import CONSUMED, Listing, Tensor

# A module with decode(tensor, parts), and the tensors worth showing it, as "ending dtype".
# It returns the weights, or None if the tensor is not its own.
SCHEMES = {
    "reparametrised": r"(weight\w*_(v|orig)|\.original1?) \w+$",
    "bitsandbytes": r" int8$",
    "gptq": r"\bqweight int32$",
    "awq": r"\bqweight int32$",
    "mlx": r"\bweight uint32$",
    "compressed_tensors": r"\bweight_packed int32$",
    "fp4": r"(\bweight|\bweight_packed|_blocks) uint8$|\bweight int8$",
    "scaled": r" (int8|float8_e[45]\w+)$",
}


def decode(listing: Listing) -> Listing:
    """Replace the main tensor of each encoded layer by its weights, and set its parts aside."""
    stored = {tensor.name: tensor for tensor in listing.tensors if not tensor.aside}
    decoded, consumed = dict[str, Tensor](), set[str]()
    for tensor in stored.values():
        if len(tensor.shape) < 2 or tensor.problem or not tensor.size:
            continue
        if not (modules := _decoders_for(tensor, stored)) and tensor.dtype in FLOATS:
            continue
        parts = Parts(stored, partial(listing.config, tensor.name))
        try:
            weights = _decode_one(tensor, modules, parts)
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


def _decoders_for(tensor: Tensor, names: Container[str]) -> tuple[str, ...]:
    if tensor.recipe:
        return ("described",)
    if f"{tensor.name}.absmax" in names:  # its codes may be labelled as any type
        return ("bitsandbytes",)
    return _matching(f"{tensor.ending} {tensor.dtype}")


@lru_cache(maxsize=4096)
def _matching(description: str) -> tuple[str, ...]:
    return tuple(module for module, pattern in SCHEMES.items() if re.search(pattern, description))


def _decode_one(tensor: Tensor, modules: tuple[str, ...], parts: Parts) -> Tensor | None:
    if not tensor.recipe and (method := foreign_method(tensor, parts)):
        raise InputError(f"quantised by {method}, which is not decoded")
    for module in modules:
        weights: Tensor | None = import_module(f"{__name__}.{module}").decode(tensor, parts)
        if weights:
            return weights
    return None
