"""Verifying a gradient that is given as a function."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import combinations
from numbers import Number
from typing import Any

import numpy as np

from nnvitals.errors import InputError, InputTypeError
from nnvitals.gradients import options
from nnvitals.gradients.arrays import (
    Inputs,
    coarsest,
    dtype_of,
    is_inexact,
    is_jax,
    is_torch,
    to_numpy,
)
from nnvitals.gradients.engine.judge import Settings, judge
from nnvitals.gradients.engine.problem import Problem
from nnvitals.gradients.result import ArgumentCheck, GradientCheck, combine, not_finite_at_x
from nnvitals.gradients.trees import leaves, map_leaves
from nnvitals.numeric import Floats, finite_array

Function = Callable[[Any], Any]


def verify_gradient(
    f: Function,
    grad_f: Function,
    x: Any,
    *,
    seed: int = 0,
    exhaustive: bool = False,
    progress: bool = True,
) -> GradientCheck:
    """Judge whether grad_f(x) is the gradient of the scalar function `f` at `x`.

    Args:
        f, grad_f: each call gets its own copy of `x`, in the same dtype; integers become float64.
        x: an array, or nested dicts, tuples and lists of arrays, which `grad_f` mirrors.
        seed: for the random probes.
        exhaustive: check each entry on its own, however many there are.
        progress: show a progress bar on stderr once the check is slow.

    >>> result = verify_gradient(lambda x: (x**2).mean(), lambda x: 2 * x, [1, -2, 3])
    >>> result.verdict, result.cause, result.factor
    ('fail', 'scale', 3.0)
    """
    options.require_callable(f=f, grad_f=grad_f)
    settings = options.settings(seed, exhaustive, progress)
    pair = Pair(f, grad_f, as_arrays(x))
    if not np.isfinite(pair.at_x):
        return not_finite_at_x()
    claims = pair.claims(pair.point)
    if misshapen := {n for n, t in pair.arrays.items() if np.shape(claims[n]) != tuple(t.shape)}:
        return _judge_shapes(pair, claims, misshapen, settings)
    return pair.judge(settings)


def assert_gradient(
    f: Function,
    grad_f: Function,
    x: Any,
    *,
    seed: int = 0,
    exhaustive: bool = False,
    progress: bool = True,
) -> GradientCheck:
    """As `verify_gradient`, but raise AssertionError unless the verdict is "pass"."""
    __tracebackhide__ = True
    result = verify_gradient(f, grad_f, x, seed=seed, exhaustive=exhaustive, progress=progress)
    return options.require_pass(result)


def _is_numbers(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_numbers, value))
    return isinstance(value, Number)


def as_arrays(x: Any, name: str = "x") -> Any:
    """Make each leaf a floating-point array. A list of plain numbers is one array."""
    if isinstance(x, Mapping):
        return {key: as_arrays(value, f"{name}[{key!r}]") for key, value in x.items()}
    if isinstance(x, list | tuple) and not _is_numbers(x):
        items = [as_arrays(value, f"{name}[{i}]") for i, value in enumerate(x)]
        return getattr(x, "_make", type(x))(items)
    values = finite_array(to_numpy(x) if is_torch(x) else x, name)
    if not is_inexact(x):
        return values
    return x if is_torch(x) or is_jax(x) else np.asarray(x)


class Pair:
    """A function and its claimed gradient, called on copies of x."""

    def __init__(self, f: Function, grad_f: Function, x: Any) -> None:
        self._f, self._grad_f, self._x = f, grad_f, x
        self.arrays = leaves(x, "x")
        if not any(np.prod(array.shape) for array in self.arrays.values()):
            raise InputError("x is empty. Pass the point at which to check the gradient.")
        self.inputs = Inputs(self.arrays)
        self.point = [argument.values for argument in self.inputs.arguments]
        self._output = f(self._copy(self.point))
        self.at_x = _scalar(self._output)
        self.swapped: dict[str, tuple[int, int]] = {}  # axes to exchange in reading a claim

    def _copy(self, parts: list[Floats]) -> Any:
        arrays = dict(zip(self.arrays, self.inputs.join(parts), strict=True))
        return map_leaves(lambda name, _: arrays[name], self._x, "x")

    def value(self, parts: list[Floats]) -> complex:
        return _scalar(self._f(self._copy(parts)))

    def claims(self, parts: list[Floats]) -> dict[str, Any]:
        found = _mirror(self._x, self._grad_f(self._copy(parts)), "x")
        return found | {name: found[name].swapaxes(*axes) for name, axes in self.swapped.items()}

    def judge(self, settings: Settings) -> GradientCheck:
        if not np.iscomplexobj(self.at_x):
            self._refuse_imaginary_parts()
            return self._judge_part(settings, "", 1, conjugate=False)
        # Re(c f) has the gradient conj(c f'), by the Cauchy-Riemann equations if x is complex.
        real = self._judge_part(settings, "real part of f, ", 1, conjugate=True)
        imaginary = self._judge_part(settings, "imaginary part of f, ", -1j, conjugate=True)
        both = real.arguments + imaginary.arguments
        return combine(both, real.evaluations + imaginary.evaluations, real.notes + imaginary.notes)

    def _refuse_imaginary_parts(self) -> None:
        for name, claim in self.claims(self.point).items():
            values = to_numpy(claim)
            rounding = coarsest([claim]).own * np.abs(values).max(initial=0)
            is_real = not dtype_of(self.arrays[name]).startswith("complex")
            if is_real and (np.abs(values.imag) > rounding).any():
                raise InputError(
                    f"f and {name} are real, but the gradient has an imaginary part. "
                    "Return its real part, if that is what you mean."
                )

    def _judge_part(
        self, settings: Settings, label: str, turn: complex, conjugate: bool
    ) -> GradientCheck:
        def arrange(claims: dict[str, Any]) -> list[Floats]:
            arrays = [to_numpy(claim) for claim in claims.values()]
            return self.inputs.split(np.conj(turn * a) if conjugate else a for a in arrays)

        claims = self.claims(self.point)
        problem = Problem(
            arguments=[replace(a, name=label + a.name) for a in self.inputs.arguments],
            value=lambda parts: float((turn * self.value(parts)).real),
            magnitude=abs(self.at_x),
            value_precision=coarsest([self._output]),
            claim=arrange(claims),
            claim_precision=coarsest([*claims.values(), *self.arrays.values()]),
            gradient=lambda parts: arrange(self.claims(parts)),
        )
        result = judge(problem, settings)
        return replace(result, evaluations=result.evaluations + (turn == 1))


def _scalar(output: Any) -> complex:
    if isinstance(output, float):
        return output
    try:
        if output is None or isinstance(output, str):
            raise TypeError
        array = to_numpy(output)
    except (TypeError, ValueError) as error:
        raise InputTypeError(
            f"f must return one number, but returned a {type(output).__name__}. "
            "If it returns a loss and more, pass lambda x: f(x)[0]."
        ) from error
    if array.size != 1:
        raise InputError(
            f"f must return a scalar, but returned shape {array.shape}. "
            "Reduce its output to one number, for example with .sum()."
        )
    number: complex = array.item()
    return number


def _mirror(x: Any, gradient: Any, name: str) -> dict[str, Any]:
    """Return the claim for each array of x, by name."""
    if not isinstance(x, dict | list | tuple):
        if is_torch(gradient) or is_inexact(gradient):
            return {name: gradient}
        try:
            if gradient is None or isinstance(gradient, str):
                raise TypeError
            return {name: to_numpy(gradient)}
        except (TypeError, ValueError) as error:
            raise InputTypeError(
                f"grad_f must return an array for {name}, but gave a {type(gradient).__name__}."
            ) from error
    keys = list(x if isinstance(x, dict) else range(len(x)))
    try:
        parts = [gradient[key] for key in keys]
    except (LookupError, TypeError):
        parts = None
    if parts is None or len(gradient) != len(keys):
        got = list(gradient) if isinstance(gradient, Mapping) else type(gradient).__name__
        raise InputError(
            f"grad_f must mirror {name}, with one gradient for each of {keys}; it gave {got}."
        )
    found = (_mirror(x[k], part, f"{name}[{k!r}]") for k, part in zip(keys, parts, strict=True))
    return {name: claim for claims in found for name, claim in claims.items()}


def _judge_shapes(
    pair: Pair, claims: dict[str, Any], misshapen: set[str], settings: Settings
) -> GradientCheck:
    """A wrong shape is called a transposition only if transposing makes the gradient right."""
    shapes = {name: (np.shape(claims[name]), tuple(pair.arrays[name].shape)) for name in misshapen}
    evaluations, transposed = 1, False
    pair.swapped = {
        name: axes
        for name, (got, due) in shapes.items()
        for axes in combinations(range(len(got)), 2)
        if np.broadcast_to(0, got).swapaxes(*axes).shape == due
    }
    if pair.swapped.keys() == misshapen:
        swapped = pair.judge(settings)
        evaluations, transposed = swapped.evaluations, bool(swapped)
    opening = "is transposed: it has" if transposed else "has"
    checks = [
        ArgumentCheck(
            name=name,
            verdict="fail",
            cause="transposed" if transposed else "shape",
            finding=f"the gradient {opening} shape {tuple(got)}, not {due}",
        )
        for name, (got, due) in sorted(shapes.items())
    ]
    return combine(checks, evaluations)
