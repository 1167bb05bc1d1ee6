"""Live Keras models, and what a layer's class says about its variables."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nnvitals.errors import InputError
from nnvitals.sources.containers.arrays import describe_array
from nnvitals.sources.tensor import CONSUMED, Listing, Tensor


def list_layer(model: Any) -> Listing:
    if not (tensors := list(_variables(model, "", set()))):
        raise InputError(f"{model.name} has no weights. Build it, or call it on an input, first.")
    return Listing(model.name, tensors)


def _variables(layer: Any, prefix: str, taken: set[str]) -> Iterator[Tensor]:
    # Keras has no public way to list the layers inside a layer.
    inner = list(layer._flatten_layers(include_self=False, recursive=False))
    theirs = {id(variable) for child in inner for variable in child.weights}
    for variable in layer.weights:
        if id(variable) not in theirs:
            name = stem = prefix + variable.name
            while name in taken:
                name = f"{stem}_{len(taken)}"
            taken.add(name)
            yield as_variable_of(type(layer).__name__, _describe(name, layer, variable))
    for child in inner:
        yield from _variables(child, f"{prefix}{child.name}.", taken)


def _describe(name: str, layer: Any, variable: Any) -> Tensor:
    if getattr(layer, "lora_enabled", False) and layer.quantization_mode is None:
        if variable.name.startswith("lora_"):
            return replace(describe_array(name, variable.value), aside=CONSUMED)
        if variable.name in ("kernel", "embeddings"):  # the property adds the update
            merged = describe_array(name, getattr(layer, variable.name))
            return replace(merged, scheme="lora merged")
    return describe_array(name, variable.value)


def as_variable_of(kind: str, tensor: Tensor) -> Tensor:
    """Add what the class of a layer, spelled in any case, says about one of its variables."""
    kind, kernel = kind.lower(), "k" * (len(tensor.shape) - 2)
    tensor = replace(tensor, producer=None)  # whatever the backend, the order is Keras's
    if "normalization" in kind or kind.replace("_", "").startswith("prelu"):
        return replace(tensor, problem="normalisation gain or slope")
    if kernel and "conv" in kind and tensor.leaf.endswith("kernel"):
        depthwise = "depthwise" in kind or "depthwise" in tensor.leaf
        return replace(tensor, axes=kernel + ("oo" if depthwise else "io"))
    return tensor
