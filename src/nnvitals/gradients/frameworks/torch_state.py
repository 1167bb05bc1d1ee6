"""Starting every call of a torch function from the same state, and leaving that state behind."""

import random
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from nnvitals.errors import InputError


class _Saved(NamedTuple):
    memory: torch.Tensor
    values: torch.Tensor
    version: int


class Snapshot:
    def __init__(self, arguments: Iterable[Any]) -> None:
        arguments = list(arguments)
        devices = {argument.device for argument in filter(torch.is_tensor, arguments)}
        self._devices = [device for device in devices if device.type != "cpu"]
        self._own = [torch.default_generator]
        self._own += [argument for argument in arguments if isinstance(argument, torch.Generator)]
        self._generators = self._read_generators()
        self._python, self._numpy = random.getstate(), np.random.get_state()
        self._modules: dict[torch.nn.Module, tuple[dict[str, Any], dict[str, Any]]] = {}
        self._tensors: dict[torch.Tensor, _Saved] = {}
        self._keep(argument for argument in arguments if isinstance(argument, torch.nn.Parameter))

    def _read_generators(self) -> list[torch.Tensor]:
        on_devices = (torch.get_device_module(d).get_rng_state(d) for d in self._devices)
        return [*(generator.get_state() for generator in self._own), *on_devices]

    def drew_random_numbers(self) -> bool:
        return not all(map(torch.equal, self._generators, self._read_generators()))

    @contextmanager
    def watching_modules(self) -> Iterator[None]:
        """Add each module that runs, since a plain function does not say which ones it uses."""
        thread = threading.get_ident()

        def hook(module: torch.nn.Module, _: object) -> None:
            if threading.get_ident() == thread and module not in self._modules:
                self.add(module)

        with torch.nn.modules.module.register_module_forward_pre_hook(hook):
            yield

    def add(self, root: torch.nn.Module) -> None:
        for module in root.modules():
            if not isinstance(module, torch.jit.ScriptModule):  # its state is not Python's
                self._modules.setdefault(module, (dict(vars(module)), dict(module._buffers)))
        self._keep([*root.parameters(), *root.buffers()])

    def _keep(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors:
            if torch.nn.parameter.is_lazy(tensor):
                raise InputError("the module has lazy parameters. Run it once before the check.")
            if tensor not in self._tensors and not tensor.is_inference():
                self._tensors[tensor] = _Saved(tensor.data, tensor.data.clone(), tensor._version)

    def restore(self) -> None:
        states = iter(self._generators)
        for generator in self._own:
            generator.set_state(next(states))
        for device in self._devices:
            torch.get_device_module(device).set_rng_state(next(states), device)
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        for module, (attributes, buffers) in self._modules.items():
            for current, saved in (vars(module), attributes), (module._buffers, buffers):
                current.clear()
                current.update(saved)
        for tensor, (memory, values, version) in self._tensors.items():
            tensor.data = memory
            # Batch norm writes to its buffers without counting a version.
            suspect = tensor._version != version or not isinstance(tensor, torch.nn.Parameter)
            if suspect and not torch.equal(memory, values):
                memory.copy_(values)  # unseen by autograd: the caller may hold a graph
