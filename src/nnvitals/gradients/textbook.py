"""Central differences with a fixed step, and the relative error that textbooks teach."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from nnvitals.errors import InputError
from nnvitals.gradients.options import require_callable
from nnvitals.numeric import Floats, format_index, real_array

Function = Callable[[Floats], ArrayLike]


def numerical_gradient(f: Function, x: ArrayLike, h: float = 1e-5) -> Floats:
    """Estimate the gradient of the scalar function `f` at `x`.

    Element i is (f(x + h e_i) - f(x - h e_i)) / 2h. Each call of `f` gets its own float64 copy
    of `x`, so `f` may write to its argument.

    >>> numerical_gradient(lambda x: (x**2).sum(), [1, -2, 3]).round(6)
    array([ 2., -4.,  6.])
    """
    require_callable(f=f)
    point, step = _real(x, "x"), _real(h, "h")
    if step.ndim or step <= 0:
        raise InputError(f"h must be one positive number, such as 1e-5; got {h!r}.")
    h = float(step)
    gradient = np.empty(point.shape)
    for index in np.ndindex(point.shape):
        rise = _shifted_value(f, point, index, h) - _shifted_value(f, point, index, -h)
        gradient[index] = rise / (2 * h)
    return _real(gradient, "the numerical gradient")


def gradient_check(f: Function, grad_f: Function, x: ArrayLike, h: float = 1e-5) -> float:
    """Return ||a - n|| / (||a|| + ||n||) for a = grad_f(x) and the numerical gradient n.

    The result lies between 0 and 1, and is 0 when both gradients are zero. For a smooth float64
    function, below 1e-7 is agreement and above 1e-4 is most likely a bug.

    >>> round(gradient_check(lambda x: (x**2).sum(), lambda x: 3 * x, [1, -2, 3]), 6)
    0.2
    """
    require_callable(f=f, grad_f=grad_f)
    point = _real(x, "x")
    analytic = _real(grad_f(point.copy()), "grad_f(x)")
    if analytic.shape != point.shape:
        raise InputError(
            f"grad_f(x) has shape {analytic.shape}, but x has shape {point.shape}. "
            "Return one derivative for each element of x, in the same shape."
        )
    return _relative_error(analytic, numerical_gradient(f, point, h))


def _real(value: object, what: str) -> Floats:
    return real_array(value, what, remedy="Treat the real and imaginary parts separately.")


def _shifted_value(f: Function, x: Floats, index: tuple[int, ...], step: float) -> float:
    shifted = x.copy()
    shifted[index] += step
    value = _real(f(shifted), f"f, with x{format_index(index)} moved by {step:g},")
    if value.size != 1:
        raise InputError(
            f"f must return a scalar, but returned shape {value.shape}. "
            "Reduce its output to one number, for example with .sum()."
        )
    return value.item()


def _relative_error(a: Floats, n: Floats) -> float:
    # Dividing by the largest entry keeps the squares inside the norms from over- or underflowing.
    scale = max(np.abs(a).max(initial=0), np.abs(n).max(initial=0))
    if scale == 0:
        return 0.0
    a, n = a.ravel() / scale, n.ravel() / scale
    return min(1.0, float(np.linalg.norm(a - n) / (np.linalg.norm(a) + np.linalg.norm(n))))
