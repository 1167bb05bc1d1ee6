"""What a decoder may consult besides the tensor that it is shown."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from nnvitals.errors import InputError
from nnvitals.sources.tensor import Config, Tensor


class Parts:
    def __init__(self, tensors: Mapping[str, Tensor], config: Callable[[], Config]) -> None:
        self._tensors, self._config = tensors, config
        self.taken = set[str]()

    def has(self, *names: str) -> bool:
        return all(name in self._tensors for name in names)

    def peek(self, *names: str) -> Tensor | None:
        """Return the first of these tensors that exists."""
        return next((self._tensors[name] for name in names if name in self._tensors), None)

    def take(self, *names: str) -> Tensor | None:
        """The same, and count it as part of the layer."""
        if tensor := self.peek(*names):
            self.taken.add(tensor.name)
            if tensor.problem:
                raise InputError(f"a part of it cannot be read: {tensor.problem}")
        return tensor

    def need(self, name: str) -> Tensor:
        if not (tensor := self.take(name)):
            raise InputError(f"quantised codes without their {name.rpartition('.')[2]}")
        return tensor

    @property
    def settings(self) -> Config:
        """How config.json says that the model was quantised."""
        config = self._config()
        inner = config.get("text_config")
        for place in config, inner if isinstance(inner, dict) else {}:
            for key in "quantization", "quantization_config", "compression_config":
                if isinstance(settings := place.get(key), dict) and settings:
                    return settings
        return {}

    def declared(self, *keys: str) -> list[Any]:
        """Return every value of these keys, at any depth of the settings."""

        def search(node: object) -> Iterator[Any]:
            for key, value in node.items() if isinstance(node, dict) else ():
                yield from [value] if key in keys and value is not None else search(value)

        return list(search(self.settings))
