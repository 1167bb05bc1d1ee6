"""Giving each layer a parameter group of its own in a torch optimiser."""

import re
from collections import Counter, defaultdict
from typing import Any

from nnvitals.errors import InputError, InputTypeError
from nnvitals.sources.inventory import take_inventory
from nnvitals.sources.options import source_options

# What a module's weight, its bias, and the factors that stand in for the weight have at their end.
_OF_A_MODULE = re.compile(
    r"(^|\.)(base_layer\.)?(weight(_[gv]|_orig)?|bias|parametrizations\..*|lora_.*)$"
)


def group_by_layer(optimizer: Any, model: Any) -> None:
    """Split the optimiser's groups in place, so that no group holds two layers.

    Each keeps its settings, and gains a "layer" key: the layer's name, or None for the parameters
    of no layer. A layer's bias goes with it, and so does the BatchNorm that follows it. Call this
    before making any scheduler, since those count the groups.
    """
    if not hasattr(optimizer, "param_groups"):
        raise InputTypeError(
            f"group_by_layer takes an optimiser, then the model; got {type(optimizer).__name__}."
        )
    layer_of, split = layers_by_parameter(model), []
    for group in optimizer.param_groups:
        members = defaultdict(list)
        for index, parameter in enumerate(group["params"]):
            members[layer_of.get(parameter)].append(index)
        lists = [key for key in ("params", "param_names") if key in group]
        for layer, indices in members.items() or [(None, [])]:
            own = {key: [group[key][index] for index in indices] for key in lists}
            rate = group["lr"].clone() if hasattr(group["lr"], "clone") else group["lr"]
            split.append({**group, **own, "lr": rate, "layer": layer})
    if not any(group["layer"] for group in split):
        raise InputError("the optimiser trains no layer of this model. Pass the one that it does.")
    if len(split) == len(optimizer.param_groups):
        for group, labelled in zip(optimizer.param_groups, split, strict=True):
            group["layer"] = labelled["layer"]
    elif any("initial_lr" in group for group in split):
        raise InputError(
            "this optimiser has a scheduler already, which has counted its parameter groups. Make "
            "TempBalance, or call group_by_layer, before the other schedulers."
        )
    else:
        optimizer.param_groups[:] = split


def layer_names(model: Any) -> dict[str, str]:
    """Name the layer that each weight tensor holds. A stack of experts goes by its own name."""
    matrices = take_inventory(model, source_options()).matrices
    parts = Counter(matrix.tensor for matrix in matrices)
    return {
        matrix.tensor: matrix.name if parts[matrix.tensor] == 1 else matrix.tensor
        for matrix in matrices
    }


def layers_by_parameter(model: Any) -> dict[Any, str]:
    """In the order in which the model holds them."""
    import torch

    if not isinstance(model, torch.nn.Module):
        raise InputError(f"expected the torch model, not a {type(model).__name__}.")
    by_tensor = layer_names(model)
    by_module = {_OF_A_MODULE.sub("", tensor): name for tensor, name in by_tensor.items()}
    found: dict[Any, str] = {}
    latest = None
    for path, module in model.named_modules():
        follows = latest if isinstance(module, torch.nn.modules.batchnorm._BatchNorm) else None
        for name, parameter in module.named_parameters(path, recurse=False):
            latest = by_tensor.get(name) or by_module.get(_OF_A_MODULE.sub("", name))
            if layer := latest or follows:
                found.setdefault(parameter, layer)
    return found
