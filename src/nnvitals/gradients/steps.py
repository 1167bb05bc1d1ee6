"""How far finite differences are from a claimed gradient, for each size of step."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from nnvitals.errors import InputError
from nnvitals.gradients.arrays import to_numpy
from nnvitals.gradients.engine.problem import flatten
from nnvitals.gradients.options import require_callable
from nnvitals.gradients.verify import Function, Pair, as_arrays
from nnvitals.numeric import Floats

_STEPS = np.logspace(-13, 0, 27)
_DIRECTIONS = 3


class StepErrors(NamedTuple):
    """Relative errors, as in `gradient_check`; NaN where a step leaves the domain of f."""

    steps: Floats  # as shares of the usual size of each array's entries
    central: Floats
    forward: Floats


def errors_by_step(f: Function, grad_f: Function, x: Any) -> StepErrors:
    """Read along a few seeded directions, so that the cost does not grow with the size of x."""
    require_callable(f=f, grad_f=grad_f)
    pair, rng = Pair(f, grad_f, as_arrays(x)), np.random.default_rng(0)
    if not np.isfinite(pair.at_x):
        raise InputError("f is NaN or infinite at x, so it has no slope. Choose another point.")
    claims = [to_numpy(claim) for claim in pair.claims(pair.point).values()]
    if [claim.shape for claim in claims] != [tuple(a.shape) for a in pair.arrays.values()]:
        raise InputError("grad_f(x) must have the shape of x. verify_gradient shows where not.")
    # Of a complex f the real part is read, whose gradient is the conjugate.
    gradient = flatten(
        pair.inputs.split(map(np.conj, claims) if np.iscomplexobj(pair.at_x) else claims)
    )
    sizes = [np.abs(part).sum() / max(part.size, 1) or 1.0 for part in pair.point]

    def change(direction: list[Floats], step: float) -> float:
        with suppress(Exception):  # f ran at x, so this is how it refuses a point
            moved = [part + step * way for part, way in zip(pair.point, direction, strict=True)]
            return (pair.value(moved) - pair.at_x).real
        return np.nan

    claimed, ahead, behind = [], [], []
    with np.errstate(all="ignore"):
        for _ in range(_DIRECTIONS):
            direction = [
                size * rng.standard_normal(part.shape)
                for size, part in zip(sizes, pair.point, strict=True)
            ]
            claimed.append([gradient @ flatten(direction)])
            ahead.append([change(direction, step) / step for step in _STEPS])
            behind.append([change(direction, -step) / -step for step in _STEPS])
        a, forward = np.array(claimed), np.array(ahead)
        return StepErrors(_STEPS, _error(a, (forward + behind) / 2), _error(a, forward))


def _error(claimed: Floats, measured: Floats) -> Floats:
    length = np.hypot.reduce
    scale = length(claimed) + length(measured)
    return np.where(scale == 0, 0, length(claimed - measured) / scale)
