"""A function with array outputs as a scalar one: its outputs, summed with random weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.errors import InputError
from nnvitals.gradients.arrays import Inputs, coarsest, like, to_numpy
from nnvitals.gradients.engine.judge import SMALL_INPUT
from nnvitals.gradients.engine.precision import Precision, norm, rms
from nnvitals.gradients.engine.problem import Problem, flatten
from nnvitals.gradients.frameworks import Binding, Flat
from nnvitals.numeric import Floats

# The function that is differenced, and the dtype in which it takes each array.
Reference = tuple[Flat, Callable[[Any], Any]]

# Not 1 and not positive, so that a backward pass must use its incoming gradient.
_SCALAR_WEIGHT = -0.5
_SAME_FUNCTION = 0.1
_UNROUND = -1.37
_MASKED = 1e3  # times the largest other output


class Projection:
    def __init__(
        self,
        binding: Binding,
        flat: Flat,
        inputs: Inputs,
        reference: Reference | None,
        rng: np.random.Generator,
    ) -> None:
        self._binding, self._flat, self._inputs, self._rng = binding, flat, inputs, rng
        self._point = [argument.values for argument in inputs.arguments]
        self._outputs = binding.run(flat, inputs.join(self._point))
        self._own = [to_numpy(output) for output in self._outputs]
        if not any(output.size for output in self._own):
            raise InputError("the function returned no floating-point array. Return its outputs.")
        self._differenced = reference[0] if reference else flat
        self._dtypes = [reference[1](t) for t in inputs.templates] if reference else None
        self._precise = self._evaluate(self._point) if reference else self._outputs
        self._at_x = [to_numpy(output) for output in self._precise]
        self.calls = 2 if reference else 1

        self._finite = list(map(_unmasked, self._at_x))
        has_nan = any(np.isnan(output).any() for output in self._at_x)
        self.is_finite = any(finite.any() for finite in self._finite) and not has_nan
        is_scalar = [(y.size, y.dtype.kind) for y in self._at_x] == [(1, "f")]
        self._scale = _SCALAR_WEIGHT if is_scalar else 1.0
        self._weights = [
            finite * (1.0 if is_scalar else self._random(y))
            for y, finite in zip(self._at_x, self._finite, strict=True)
        ]

    def _random(self, output: NDArray[Any]) -> NDArray[Any]:
        """Between 1/2 and 3/2 in size, and short enough for bfloat16."""
        real, imaginary = self._rng.integers(32, 96, (2, *output.shape)) / 64
        real, imaginary = self._rng.choice([-1, 1], (2, *output.shape)) * (real, imaginary)
        return np.asarray(real + 1j * imaginary if output.dtype.kind == "c" else real)

    def matches_reference(self) -> bool:
        if [y.shape for y in self._own] != [y.shape for y in self._at_x]:
            return False
        gaps = [own - precise for own, precise in zip(self._own, self._at_x, strict=True)]
        return self._size(gaps) <= _SAME_FUNCTION * self._size(self._at_x)

    def _size(self, arrays: Sequence[NDArray[Any]]) -> float:
        parts = [norm(np.abs(a[finite])) for a, finite in zip(arrays, self._finite, strict=True)]
        return norm(np.array(parts))

    def cotangents(self, factor: float = 1) -> list[Any]:
        return list(map(like, self._outputs, (factor * self._scale * w for w in self._weights)))

    def _evaluate(self, parts: Sequence[Floats]) -> list[Any]:
        return self._binding.run(self._differenced, self._inputs.join(parts, self._dtypes))

    def _weigh(self, arrays: Sequence[NDArray[Any]]) -> float:
        triples = zip(self._weights, arrays, self._finite, strict=True)
        return sum(
            float((w.conj() * np.where(finite, a, 0)).real.sum()) for w, a, finite in triples
        )

    def _value(self, parts: list[Floats]) -> float:
        # Subtracting first keeps the outputs that did not move from adding rounding error.
        outputs = zip(self._evaluate(parts), self._at_x, strict=True)
        return self._weigh([to_numpy(output) - at_x for output, at_x in outputs])

    def _backward(self, parts: Sequence[Floats], factor: float = 1) -> list[Floats]:
        gradients = self._binding.vjp(self._flat, self._inputs.join(parts), self.cotangents(factor))
        return [np.asarray(part / self._scale) for part in self._inputs.split(gradients)]

    def _forward(self, parts: Sequence[Floats], direction: Sequence[Floats]) -> float:
        primals, tangents = self._inputs.join(parts), self._inputs.join(direction)
        return self._weigh(list(map(to_numpy, self._binding.jvp(self._flat, primals, tangents))))

    def _forward_by_entry(self, parts: list[Floats]) -> list[Floats]:
        direction, gradient = ([np.zeros(part.shape) for part in parts] for _ in range(2))
        for along, slopes in zip(direction, gradient, strict=True):
            for index in np.ndindex(along.shape):
                along[index] = 1
                slopes[index] = self._forward(parts, direction)
                along[index] = 0
        return gradient

    def _forward_size(self, position: int) -> Floats:
        direction, slopes = [np.zeros(part.shape) for part in self._point], []
        for _ in range(4):
            direction[position][...] = self._rng.choice([-1, 1], direction[position].shape)
            slopes.append(self._forward(self._point, direction))
        shape = direction[position].shape
        return np.full(shape, rms(np.array(slopes)) / math.sqrt(max(math.prod(shape), 1)))

    def departure_from_linear(self) -> float:
        """A backward pass is linear in its incoming gradient. The rest is rounding, or a bug."""
        plain, scaled = (flatten(self._backward(self._point, c)) for c in (1, _UNROUND))
        return norm(scaled / _UNROUND - plain) / size if (size := norm(plain)) > 0 else 0

    def coarsened(self, problem: Problem, precision: Precision) -> Problem:
        """The same problem for a function that works in less precision than its arrays have."""
        if self._dtypes:
            return replace(problem, claim_precision=precision)
        arguments = [replace(argument, precision=precision) for argument in problem.arguments]
        return replace(
            problem, arguments=arguments, value_precision=precision, claim_precision=precision
        )

    def problem(self, mode: str) -> Problem:
        arguments = self._inputs.arguments
        if self._dtypes:
            precision = coarsest(self._inputs.join(self._point, self._dtypes))
            arguments = [replace(argument, precision=precision) for argument in arguments]
        gradient = self._backward if mode == "reverse" else self._forward_by_entry
        directional = mode == "forward" and sum(part.size for part in self._point) > SMALL_INPUT
        return Problem(
            arguments=arguments,
            value=self._value,
            magnitude=self._size(self._at_x),
            value_precision=coarsest(self._precise),
            claim=(
                list(map(self._forward_size, range(len(arguments))))
                if directional
                else gradient(self._point)
            ),
            claim_precision=coarsest([*self._outputs, *self._inputs.templates]),
            gradient=None if directional else gradient,
            along=(lambda d: self._forward(self._point, d)) if directional else None,
            dimensions=[n for output in self._at_x for n in (*output.shape, output.size)],
        )


def _unmasked(output: NDArray[Any]) -> NDArray[np.bool_]:
    """Masked logits get no weight: they are infinite, or one huge negative number such as -1e9."""
    finite: NDArray[np.bool_] = np.isfinite(output)
    lowest = output.real[finite].min(initial=0)
    others: NDArray[np.bool_] = finite & (output != lowest)
    filled = (finite & ~others).sum() > 1 and output[others].any()
    return others if filled and -lowest > _MASKED * np.abs(output[others]).max() else finite
