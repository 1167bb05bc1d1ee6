"""Calling BLAS and LAPACK in place, without the GIL.

NumPy widens float32 to float64 first, and holds the GIL on up to 500 columns. `scipy.linalg.lapack`
always holds it. SciPy's Cython interface gives the routines as plain C functions.
"""

import ctypes
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

USED_FROM = 96  # columns; on smaller matrices, NumPy's calls cost less
_BLAS = ("gemm",)
_CACHE_LINE = 64  # bytes


def empty_square(n: int, dtype: np.dtype[Any]) -> Array:
    """Its rows start on cache lines, an odd number apart, so that they do not evict each other."""
    line = _CACHE_LINE // dtype.itemsize
    stride = (-(-n // line) | 1) * line
    memory = np.empty(n * stride + line, dtype)
    start = -memory.ctypes.data % _CACHE_LINE // dtype.itemsize
    return memory[start : start + n * stride].reshape(n, stride)[:, :n]


def call(routine: str, *arguments: str | int | float | Array) -> int:
    """Call a routine in the precision of its first array, and return LAPACK's `info`.

    A matrix must have contiguous columns, and stands for itself and its leading dimension.
    """
    dtype = next(a.dtype for a in arguments if isinstance(a, np.ndarray))
    real = {"f": ctypes.c_float, "d": ctypes.c_double}[dtype.char]
    passed: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            if argument.dtype != dtype or (
                len(argument) > 1 and argument.strides[0] != dtype.itemsize
            ):
                raise ValueError(f"{routine} needs contiguous columns of {dtype}")
            passed.append(ctypes.c_void_p(argument.ctypes.data))
            if argument.ndim == 2:
                leading = max(argument.strides[1] // dtype.itemsize, len(argument))
                passed.append(ctypes.byref(ctypes.c_int(leading)))
        elif isinstance(argument, str):
            passed.append(argument.encode())
        else:
            number: Any = real if isinstance(argument, float) else ctypes.c_int
            passed.append(ctypes.byref(number(argument)))
    info = ctypes.c_int()
    if routine not in _BLAS:
        passed.append(ctypes.byref(info))
    _function("s" if real is ctypes.c_float else "d", routine)(*passed)
    return info.value


@cache
def _function(precision: str, routine: str) -> Callable[..., None]:
    capsule = load()[precision + routine]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    function: Callable[..., None] = ctypes.CFUNCTYPE(None)(address)
    return function


@cache
def load() -> dict[str, object]:
    """SciPy may bring a BLAS of its own, so a limit on threads must come after this."""
    return {**_capsules("scipy.linalg.cython_blas"), **_capsules("scipy.linalg.cython_lapack")}


def _capsules(name: str) -> Any:
    """Load the module without the rest of `scipy.linalg`, which would take ten times as long."""
    if name in sys.modules or threading.active_count() > 1:  # only a real import takes the lock
        return import_module(name).__pyx_capi__
    package: Any = find_spec("scipy.linalg")
    spec: Any = PathFinder.find_spec(name, package.submodule_search_locations)
    spec.loader.exec_module(module := module_from_spec(spec))
    sys.modules.pop(name, None)  # so that an ordinary import still binds it to its package
    return module.__pyx_capi__
