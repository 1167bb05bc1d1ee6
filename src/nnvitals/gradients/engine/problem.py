"""A scalar function of one flat vector, and the gradient that is claimed for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from nnvitals.gradients.engine.precision import Precision, power_of_two
from nnvitals.numeric import Floats

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Argument:
    name: str
    values: Floats
    precision: Precision  # of the array that f is given


@dataclass(frozen=True, kw_only=True)
class Problem:
    """The callables take one array for each argument, and must not write to them."""

    arguments: Sequence[Argument]
    value: Callable[[list[Floats]], float]
    magnitude: float  # of the numbers that f returns, whose rounding `value` inherits
    value_precision: Precision
    claim: Sequence[Floats]  # the gradient at the arguments
    claim_precision: Precision
    gradient: Callable[[list[Floats]], Sequence[Floats]] | None  # the same, at another point
    # Forward mode gives only directional derivatives. `claim` then holds just their usual size.
    along: Callable[[list[Floats]], float] | None = None
    dimensions: Sequence[int] = ()  # of other arrays in play, to recognise a forgotten mean


def flatten(arrays: Sequence[Floats]) -> Floats:
    return np.concatenate([array.ravel() for array in arrays])


class Function:
    """f near the point x, with every argument laid end to end."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        values = [argument.values for argument in problem.arguments]
        ends = accumulate((array.size for array in values), initial=0)
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]
        self.x = flatten(values)
        self.movable = np.isfinite(self.x)  # an infinite entry, as in a mask, has no neighbours
        self.size = np.where(self.movable, np.abs(self.x), 0)

        # Steps are measured in units of each entry's size, or of a usual size for small entries.
        # An x that is all zeros has no units; the search for a step then starts from 1.
        everywhere = _usual(self.size) or 1.0
        self.usual, self.ulp = np.empty_like(self.x), power_of_two(self.size)
        for span, argument in zip(self.spans, problem.arguments, strict=True):
            self.usual[span] = _usual(self.size[span]) or everywhere
            self.ulp[span] *= argument.precision.eps
        self.unit = power_of_two(np.maximum(self.size, self.usual))
        self.eps = max(problem.value_precision, *(a.precision for a in problem.arguments)).eps

        self.evaluations = 1
        self.at_x = problem.value(self.split(self.x))

    def split(self, flat: Floats) -> list[Floats]:
        shapes = (argument.values.shape for argument in self.problem.arguments)
        return [flat[span].reshape(shape) for span, shape in zip(self.spans, shapes, strict=True)]

    def change(self, where: Indices | slice, shift: Floats) -> float:
        """f(x + shift) - f(x), or NaN outside the domain of f."""
        moved = self.x.copy()
        moved[where] += shift
        self.evaluations += 1
        try:
            change = self.problem.value(self.split(moved)) - self.at_x
        except MemoryError:
            raise
        except Exception:  # f ran at x, so this is how it refuses a point
            return math.nan
        return change if math.isfinite(change) else math.nan


def _usual(sizes: Floats) -> float:
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0
