"""Moving between callers' arrays, of any library, and the engine's float64."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.gradients.engine.precision import DOUBLE, Precision, precision_of
from nnvitals.gradients.engine.problem import Argument
from nnvitals.numeric import Floats


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_jax(value: object) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


def dtype_of(value: object) -> str:
    dtype = getattr(value, "dtype", "")
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


def is_inexact(value: object) -> bool:
    return dtype_of(value).startswith(("float", "bfloat", "complex"))


def coarsest(values: Iterable[object]) -> Precision:
    return max((precision_of(dtype_of(value)) for value in values), default=DOUBLE)


def to_numpy(value: Any) -> NDArray[Any]:
    """Return a float64 or complex128 copy."""
    if is_torch(value):
        value = value.detach().to_dense().cpu()
        value = (value.float() if value.element_size() <= 2 else value).numpy(force=True)
    elif hasattr(value, "toarray"):  # SciPy's sparse arrays
        value = value.toarray()
    return np.array(value, np.complex128 if np.iscomplexobj(value) else np.float64, order="C")


def like(template: Any, values: NDArray[Any], dtype: Any = None) -> Any:
    """Return a new array of `values`, with the library, dtype and device of `template`."""
    dtype = template.dtype if dtype is None else dtype
    if is_torch(template):
        return (
            sys.modules["torch"]
            .from_numpy(np.asarray(values))
            .to(template.device, dtype, copy=True)
        )
    if is_jax(template):
        return sys.modules["jax"].device_put(np.array(values, dtype), template.sharding)
    copy = np.empty_like(template, dtype, subok=False)  # keeps the order in memory
    copy[...] = values
    return copy


class Inputs:
    """The arrays to vary. A complex one is two arguments, its real and imaginary parts."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.templates = list(arrays.values())
        self._complex = [dtype_of(array).startswith("complex") for array in self.templates]
        described = [
            (name + part, precision_of(dtype_of(array)))
            for name, array, is_complex in zip(arrays, self.templates, self._complex, strict=True)
            for part in ((".real", ".imag") if is_complex else ("",))
        ]
        self.arguments = [
            Argument(name, values, precision)
            for (name, precision), values in zip(described, self.split(self.templates), strict=True)
        ]

    def split(self, arrays: Iterable[Any]) -> list[Floats]:
        """From one array for each input to one for each argument."""
        parts = []
        for array, is_complex in zip(map(to_numpy, arrays), self._complex, strict=True):
            parts += [array.real, array.imag] if is_complex else [array.real]
        return parts

    def join(self, parts: Sequence[Floats], dtypes: Sequence[Any] | None = None) -> list[Any]:
        """The reverse of `split`, giving new arrays like the inputs."""
        remaining = iter(parts)
        arrays = [
            next(remaining) + 1j * next(remaining) if is_complex else next(remaining)
            for is_complex in self._complex
        ]
        return list(map(like, self.templates, arrays, dtypes or [None] * len(arrays)))
