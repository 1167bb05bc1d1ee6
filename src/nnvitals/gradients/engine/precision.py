"""What each floating-point type can hold, and how far a right gradient may stray in it."""

from dataclasses import dataclass

import numpy as np

from nnvitals.numeric import Floats


@dataclass(frozen=True, order=True)
class Precision:
    """Coarser types compare greater."""

    eps: float
    own: float  # rounding allowed in an entry of the gradient, relative to that entry
    typical: float  # and relative to a typical entry, since sums cancel


# float64 code often holds float32 constants, so it is allowed their error.
DOUBLE = Precision(2.0**-52, 3e-7, 1e-10)
SINGLE = Precision(2.0**-23, 2e-4, 3e-5)
HALF = Precision(2.0**-10, 2.0**-8, 2.0**-7)
BRAIN = Precision(2.0**-7, 2.0**-6, 2.0**-5)

_BY_NAME = {"float32": SINGLE, "complex64": SINGLE, "float16": HALF, "bfloat16": BRAIN}
_TELLING_COUNT = 4
_SAMPLE = 4096


def precision_of(dtype: str) -> Precision:
    return _BY_NAME.get(dtype, DOUBLE)


def precision_shown_by(values: Floats) -> Precision:
    """Recognise values that were computed in float32 and widened afterwards."""
    mantissas = np.frexp(thinned(values[np.isfinite(values) & (values != 0)]))[0] * 2.0**24
    # Short numbers, such as 2 or 0.75, fit float32 without ever having been rounded to it.
    widened = not (mantissas % 1).any() and np.count_nonzero(mantissas % 16) >= _TELLING_COUNT
    return SINGLE if widened else DOUBLE


def precision_with_error(relative: float) -> Precision:
    """The 16-bit type whose rounding would explain an error of this size, or else float64."""
    fitting = (p for p in (HALF, BRAIN) if p.eps / 16 < relative < p.eps * 3 / 2)
    return next(fitting, DOUBLE)


def thinned(values: Floats) -> Floats:
    """Evenly spaced values, enough to stand for all."""
    return values[:: values.size // _SAMPLE + 1]


def power_of_two(values: Floats) -> Floats:
    """The greatest power of two that does not exceed each magnitude; 0 for 0."""
    mantissas, exponents = np.frexp(values)
    rounded: Floats = np.ldexp(np.where(mantissas == 0, 0.0, 0.5), exponents)
    return rounded


def dot(a: Floats, b: Floats) -> float:
    """Not through BLAS, whose threads would then spin against those of the caller's framework."""
    return float(np.einsum("i,i", a, b))


def norm(values: Floats) -> float:
    """The 2-norm, without overflow or underflow in the squares."""
    largest = float(np.abs(values).max(initial=0))
    if not 0 < largest < np.inf:
        return largest
    scaled = values.ravel() / largest
    return largest * float(np.sqrt(dot(scaled, scaled)))


def rms(values: Floats) -> float:
    return norm(values) / float(np.sqrt(max(values.size, 1)))
