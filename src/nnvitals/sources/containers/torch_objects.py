"""Live torch modules and tensors. torch is never imported unless the caller has done so."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from nnvitals.sources.tensor import Listing, Tensor

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class TorchReader:
    tensor: torch.Tensor

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        rows = self.tensor[start:stop].cpu()
        # NumPy has no bfloat16; float32 holds every such value exactly.
        return (rows.float() if rows.element_size() == 2 else rows).numpy(force=True)


def describe_torch_tensor(name: str, tensor: torch.Tensor) -> Tensor:
    import torch

    if torch.nn.parameter.is_lazy(tensor):
        return Tensor(name, problem="not initialised: run the lazy module once")
    if tensor.is_nested:
        return Tensor(name, problem="nested tensor")
    described = Tensor(name, tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."))
    if tensor.is_meta:
        return replace(described, problem="no values: the tensor is on the meta device")
    if tensor.layout != torch.strided:
        return replace(described, problem="sparse tensor: pass its to_dense()")
    # Wrappers, such as sharded and quantised tensors, have no memory of their own.
    address = tensor.data_ptr()
    place = (tensor.device, address, tensor.stride()) if address else id(tensor)
    storage = (place, described.shape, described.dtype)
    return replace(described, reader=TorchReader(tensor.detach()), storage=storage)


def list_module(model: torch.nn.Module) -> Listing:
    parameters = dict(model.named_parameters(remove_duplicate=False))
    buffers = dict(model.named_buffers(remove_duplicate=False))
    modules = dict(model.named_modules(remove_duplicate=False))
    tensors = []
    for name, value in (parameters | buffers).items():
        tensor = describe_torch_tensor(name, value)
        is_weight = tensor.leaf == "weight"  # frozen layers may keep theirs in a buffer
        if is_weight:
            tensor = _as_weight_of(modules.get(tensor.module), tensor)
        tensors.append(replace(tensor, buffer=name in buffers and not is_weight))
    for name, module in modules.items():
        # torch's own quantised layers hide their weights from both listings, behind a method.
        if type(module).__module__.startswith("torch.ao.") and callable(
            weight := getattr(module, "weight", None)
        ):
            tensors.append(describe_torch_tensor(f"{name}.weight".lstrip("."), weight()))
    return Listing(type(model).__name__, tensors)


def _as_weight_of(module: torch.nn.Module | None, tensor: Tensor) -> Tensor:
    """Add what the type of the module says about its weight."""
    from torch import nn

    if isinstance(module, nn.Embedding | nn.EmbeddingBag):
        return replace(tensor, role="embedding")
    if isinstance(module, nn.modules.conv._ConvNd):
        return replace(tensor, role="conv")
    if isinstance(module, nn.Linear):
        return replace(tensor, role="dense")
    if isinstance(module, nn.Bilinear):
        return replace(tensor, problem="bilinear form, not a matrix")
    if isinstance(module, nn.LayerNorm):
        return replace(tensor, problem="normalisation gain")
    return tensor
