"""Live torch modules and tensors. torch is never imported unless the caller has done so."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from nnvitals.sources.tensor import Config, Listing, Tensor

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class TorchReader:
    tensor: torch.Tensor

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        import torch

        rows = (self.tensor if self.tensor.ndim else self.tensor[None])[start:stop].cpu()
        if rows.dtype == torch.bfloat16:  # NumPy lacks these, so they go as their bits
            return rows.view(torch.int16).numpy(force=True).view("uint16")
        if rows.is_floating_point() and rows.element_size() == 1:
            rows = rows.view(torch.uint8)
        return rows.numpy(force=True)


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
    return replace(
        described, reader=TorchReader(tensor.detach()), storage=storage, producer="torch"
    )


def list_module(model: torch.nn.Module) -> Listing:
    parameters = dict(model.named_parameters(remove_duplicate=False))
    buffers = dict(model.named_buffers(remove_duplicate=False))
    modules = dict(model.named_modules(remove_duplicate=False))
    tensors = []
    for name, value in (parameters | buffers).items():
        tensor = describe_torch_tensor(name, value)
        is_weight = tensor.leaf == "weight"  # frozen layers may keep theirs in a buffer
        owner = modules.get(tensor.module.partition(".parametrizations.")[0])
        if tensor.leaf.startswith(("weight", "original")):
            tensor = as_weight_of([kind.__name__ for kind in type(owner).__mro__], tensor)
        tensors.append(replace(tensor, buffer=name in buffers and not is_weight))
    for name, module in modules.items():
        for leaf, value in _hidden_tensors(module).items():
            if (full := f"{name}.{leaf}".lstrip(".")) not in parameters and full not in buffers:
                tensors.append(describe_torch_tensor(full, value))
    return Listing(
        type(model).__name__,
        tensors,
        config=lambda name: _as_dict(getattr(model, "config", None)),
        adapter_config=lambda: _active_adapter(model),
    )


def _hidden_tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """What quantised layers keep outside their parameters and buffers."""
    library = type(module).__module__
    if library.startswith("torch.ao.") and callable(weight := getattr(module, "weight", None)):
        return {"weight": weight()}
    return module.state_dict() if library.startswith("bitsandbytes.") else {}


def as_weight_of(classes: Sequence[str], tensor: Tensor) -> Tensor:
    """Add what a module's class, or failing that one of its bases, says about its weight."""
    for name in classes:
        if re.fullmatch(r"Embedding(Bag)?", name):
            return replace(tensor, role="embedding")
        if re.fullmatch(r"Conv(Transpose)?[123]d", name):
            return replace(tensor, role="conv")
        if name == "Linear":
            return replace(tensor, role="dense")
        if name == "Bilinear":
            return replace(tensor, problem="bilinear form, not a matrix")
        if name == "LayerNorm":
            return replace(tensor, problem="normalisation gain")
    return tensor


def _as_dict(config: Any) -> Config:
    return dict(config.to_dict()) if hasattr(config, "to_dict") else {}


def _active_adapter(model: torch.nn.Module) -> Config:
    """Return the settings of a PEFT model's adapter, if exactly one adds to its weights."""
    layers: list[Any] = [module for module in model.modules() if hasattr(module, "lora_A")]
    active = {name for layer in layers for name in getattr(layer, "active_adapters", ())}
    if len(active) != 1 or any(layer.merged or layer.disable_adapters for layer in layers):
        return {}
    [name] = active
    config = _as_dict(getattr(model, "peft_config", {}).get(name))
    return {**config, "adapter_name": name} if config else {}
