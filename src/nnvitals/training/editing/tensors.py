"""Reading a model's tensors in their own types, and handing new ones back in the same."""

import sys
from typing import Any

import numpy as np

from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.sources.containers import list_source
from nnvitals.sources.containers.arrays import LONE_ARRAY, is_branch
from nnvitals.sources.containers.torch_objects import TorchReader
from nnvitals.sources.decoding.numbers import Array, raw
from nnvitals.sources.options import SourceOptions
from nnvitals.sources.selection import select
from nnvitals.sources.tensor import Tensor, Unreadable


def list_tensors(source: object, options: SourceOptions) -> list[Tensor]:
    """Return every tensor as it is stored or, of a training checkpoint, the model's."""
    listing = list_source(source, options.revision, options.subfolder, options.stream)
    tensors = listing.tensors
    if listing.root or options.weights:
        tensors = [t for t in select(listing, options.weights).tensors if not t.aside]
    if _is_module(source):  # its state leaves out the buffers that it rebuilds
        state = source.state_dict()  # type: ignore[attr-defined]
        tensors = [tensor for tensor in tensors if tensor.name in state or not tensor.buffer]
    tensors = [tensor for tensor in tensors if tensor.dtype]
    for tensor in tensors:
        if tensor.recipe or isinstance(tensor.reader, Unreadable):
            raise InputError(
                f"{tensor.name} ({tensor.problem or tensor.dtype}) cannot be copied as it is. Edit "
                "the model in floating point, before it is quantised or converted."
            )
    return tensors


def read(tensor: Tensor) -> Array:
    """Return all of a tensor, which may be the caller's own memory."""
    import ml_dtypes

    values = raw(tensor).reshape(tensor.shape)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    # Floats that NumPy lacks come as their bits.
    return values.view(getattr(ml_dtypes, tensor.dtype, values.dtype))


def narrowed(values: Floats, dtype: np.dtype[Any]) -> Array:
    import ml_dtypes

    largest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
    with np.errstate(under="ignore"):
        return values.clip(-largest, largest).astype(dtype)


def like(tensor: Tensor, values: Array) -> Any:
    """Return a torch tensor on the same device if the original was one, and else the array."""
    if not isinstance(tensor.reader, TorchReader):
        return values
    import torch

    original = tensor.reader.tensor
    if not values.size:
        return original.clone()
    data = torch.from_numpy(values.reshape(-1).view(np.uint8))
    return data.view(original.dtype).reshape(original.shape).to(original.device)


def arranged_like(source: Any, weights: dict[str, Any]) -> Any:
    if _is_module(source):  # keep any state that is not a tensor, and the modules' versions
        state = source.state_dict()
        state.update(weights)
        return state
    return (
        weights[LONE_ARRAY] if list(weights) == [LONE_ARRAY] and not is_branch(source) else weights
    )


def _is_module(source: object) -> bool:
    torch, keras = sys.modules.get("torch"), sys.modules.get("keras")
    is_keras = keras and isinstance(source, keras.layers.Layer)
    return bool(torch and isinstance(source, torch.nn.Module) and not is_keras)
