"""Starting every call of a torch function from the same state, and leaving that state behind."""

import random
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from nnvitals.errors import InputError


class Snapshot:
    def __init__(self, devices: Iterable[torch.device]) -> None:
        self._devices = [device for device in set(devices) if device.type != "cpu"]
        self._generators = self._read_generators()
        self._python, self._numpy = random.getstate(), np.random.get_state()
        self._modules: dict[torch.nn.Module, tuple[dict[str, Any], dict[str, Any]]] = {}
        self._buffers: dict[torch.Tensor, torch.Tensor] = {}

    def _read_generators(self) -> list[torch.Tensor]:
        on_devices = (torch.get_device_module(d).get_rng_state(d) for d in self._devices)
        return [torch.get_rng_state(), *on_devices]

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
        if any(map(torch.nn.parameter.is_lazy, root.parameters())):
            raise InputError("the module has lazy parameters. Run it once before the check.")
        for module in root.modules():
            self._modules.setdefault(module, (dict(vars(module)), dict(module._buffers)))
        for buffer in root.buffers():
            if buffer not in self._buffers and not buffer.is_inference():
                self._buffers[buffer] = buffer.detach().clone()

    def restore(self) -> None:
        torch.set_rng_state(self._generators[0])
        for device, state in zip(self._devices, self._generators[1:], strict=True):
            torch.get_device_module(device).set_rng_state(state, device)
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        for module, (attributes, buffers) in self._modules.items():
            for current, saved in (vars(module), attributes), (module._buffers, buffers):
                current.clear()
                current.update(saved)
        for buffer, values in self._buffers.items():
            if not torch.equal(buffer, values):
                buffer.data.copy_(values)  # unseen by autograd: the caller may hold a graph
