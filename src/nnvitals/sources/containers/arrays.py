"""Arrays in memory: one alone, or many in nested mappings, lists and JAX pytrees."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.errors import InputError, InputTypeError
from nnvitals.sources import limits
from nnvitals.sources.containers.torch_objects import describe_torch_tensor
from nnvitals.sources.selection import find_root
from nnvitals.sources.tensor import Listing, Tensor

LONE_ARRAY = "array"


@dataclass(frozen=True)
class ArrayReader:
    array: Any

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        return np.atleast_1d(self.array[start:stop] if self.array.shape else self.array)


def is_array(value: object) -> bool:
    return hasattr(value, "__array__")


def list_arrays(tree: object) -> Listing:
    source = "mapping" if is_branch(tree) else LONE_ARRAY
    leaves = list(_leaves(tree, ())) if is_branch(tree) else [((LONE_ARRAY,), tree)]
    tensors = [describe_array(".".join(path), leaf) for path, leaf in leaves]
    if tensors and all(tensor.buffer for tensor in tensors):
        raise InputTypeError(
            f"found no array in this {type(tree).__name__}. Pass one path or module at a time, "
            "or a mapping of names to arrays, such as dict(model.named_parameters())."
        )
    # Dotted keys mark a state dict within a checkpoint. In a pytree, "model" is only one part.
    return Listing(source, tensors, root=find_root(p for p, _ in leaves if "." in p[-1]))


def is_branch(value: object) -> bool:
    return _children(value) is not None


def _children(value: Any) -> list[tuple[object, object]] | None:
    """Return the keys and values that a branch holds, or None for a leaf."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(zip(value._fields, value, strict=True))
    if isinstance(value, list | tuple):
        return list(enumerate(value)) if _holds_matrices(value) else None
    if isinstance(value, np.ndarray | int | float | str):
        return None
    if (nnx := sys.modules.get("flax.nnx")) and isinstance(value, nnx.Module):
        return list(nnx.state(value).items())
    if not (jax := sys.modules.get("jax")) or _is_flax_variable(value):
        return None
    inner, _ = jax.tree_util.tree_flatten_with_path(value, is_leaf=lambda item: item is not value)
    if not inner or not inner[0][0]:
        return None
    return [(jax.tree_util.keystr(path).strip(".[]'"), item) for path, item in inner]


def _holds_matrices(items: Sequence[object], depth: int = 0) -> bool:
    """A list of numbers or of rows is itself an array, and a pair with a name is no pytree."""
    if (items and isinstance(items[0], int | float | str)) or depth > limits.AXES:
        return False
    return any(
        _holds_matrices(item, depth + 1)
        if isinstance(item, list | tuple)
        else getattr(item, "ndim", 0) > 1 or is_branch(item)
        for item in items
    )


def _is_flax_variable(value: object) -> bool:
    """Whether this is one of the boxes in which Flax keeps an array with its metadata."""
    nnx, linen = sys.modules.get("flax.nnx"), sys.modules.get("flax.core.meta")
    return bool(nnx and isinstance(value, nnx.Variable)) or bool(
        linen and isinstance(value, linen.AxisMetadata)
    )


def _leaves(tree: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    if len(path) > limits.NESTING:
        raise InputError(f"the mapping nests over {limits.NESTING} levels deep, or holds itself.")
    if (children := _children(tree)) is None:
        yield path, tree
    for key, value in children or ():
        yield from _leaves(value, (*path, str(key)))


def describe_array(name: str, value: Any) -> Tensor:
    if _is_flax_variable(value):
        if hasattr(value, "unbox"):
            return describe_array(name, value.value)
        trained = isinstance(value, sys.modules["flax.nnx"].Param)
        tensor = describe_array(name, sys.modules["jax"].tree_util.tree_leaves(value)[0])
        return replace(tensor, buffer=tensor.buffer or not trained)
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
    return Tensor(
        name, shape, value.dtype.name, ArrayReader(value), storage=(place, shape, value.dtype)
    )
