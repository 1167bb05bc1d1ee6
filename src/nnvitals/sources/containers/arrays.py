"""Arrays in memory: one alone, or many in nested mappings and lists."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.errors import InputTypeError
from nnvitals.sources.containers.torch_objects import describe_torch_tensor
from nnvitals.sources.tensor import Listing, Tensor

LONE_ARRAY = "array"


@dataclass(frozen=True)
class ArrayReader:
    array: Any

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        return np.asarray(self.array[start:stop])


def is_array(value: object) -> bool:
    return hasattr(value, "__array__")


def list_arrays(tree: object) -> Listing:
    source = "mapping" if _is_branch(tree) else LONE_ARRAY
    leaves = list(_leaves(tree, ())) if _is_branch(tree) else [(LONE_ARRAY, tree)]
    tensors = [_describe(name, leaf) for name, leaf in leaves]
    if tensors and all(tensor.buffer for tensor in tensors):
        raise InputTypeError(
            f"found no array in this {type(tree).__name__}. Pass one path or module at a time, "
            "or a mapping of names to arrays, such as dict(model.named_parameters())."
        )
    return Listing(source, tensors)


def _is_branch(value: object) -> bool:
    if isinstance(value, list | tuple):  # a list of numbers or of rows is itself an array
        return any(isinstance(item, Mapping) or getattr(item, "ndim", 0) > 1 for item in value)
    return isinstance(value, Mapping)


def _leaves(tree: Any, path: tuple[str, ...]) -> Iterator[tuple[str, object]]:
    if not _is_branch(tree):
        yield ".".join(path), tree
        return
    for key, value in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
        yield from _leaves(value, (*path, str(key)))


def _describe(name: str, value: Any) -> Tensor:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return describe_torch_tensor(name, value)
    not_an_array = Tensor(name, buffer=True, problem=f"not an array ({type(value).__name__})")
    if not (is_array(value) or isinstance(value, list | tuple)):
        return not_an_array
    # Arrays on a device or on disk stay there until a worker asks for their rows.
    if not isinstance(getattr(value, "dtype", None), np.dtype):
        try:
            value = np.asarray(value)
        except (TypeError, ValueError, RuntimeError):
            return not_an_array
        if value.dtype.kind in "OSU":
            return not_an_array
    is_numpy = isinstance(value, np.ndarray)
    place = (value.ctypes.data, value.strides) if is_numpy else id(value)
    shape = tuple(value.shape)
    return Tensor(name, shape, value.dtype.name, ArrayReader(value), (place, shape, value.dtype))
