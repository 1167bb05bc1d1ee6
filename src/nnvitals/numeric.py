"""Turning callers' numbers into finite double-precision arrays."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.errors import InputError, InputTypeError

Floats = NDArray[np.float64]


def finite_array(value: object, what: str) -> NDArray[Any]:
    """Return a float64 or complex128 copy of `value`, which errors refer to as `what`."""
    try:
        array = np.asarray(value)
        # NumPy would otherwise parse text as numbers and read None as NaN.
        if array.dtype.kind in "SU" or value is None:
            raise TypeError(f"got {value!r:.40}")
        array = array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, order="C")
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputTypeError(f"{what} must be a number or an array of numbers: {error}") from error
    finite = np.isfinite(array)
    if not finite.all():
        index = np.unravel_index(finite.argmin(), array.shape)
        place = f" at index {format_index(index)}" if index else ""
        raise InputError(f"{what} must be finite, but is {array[index]}{place}.")
    return array


def real_array(value: object, what: str, *, remedy: str) -> Floats:
    """As `finite_array`, refusing complex numbers with advice on what to pass instead."""
    array = finite_array(value, what)
    if array.dtype.kind == "c":
        raise InputError(f"{what} must be real, not complex. {remedy}")
    return array


def positive_count(value: object, what: str) -> int:
    if not (isinstance(value, Integral) and int(value) >= 1):
        raise InputError(f"{what} must be a whole number of at least 1; got {value!r}.")
    return int(value)


def format_index(index: tuple[Any, ...]) -> str:
    return f"[{', '.join(map(str, index))}]"
