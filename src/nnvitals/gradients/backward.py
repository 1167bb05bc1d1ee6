"""Verifying the derivatives that torch or JAX computes for a function."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from nnvitals.errors import Error, InputError, InputTypeError
from nnvitals.gradients import options
from nnvitals.gradients.arrays import Inputs, is_torch, like, to_numpy
from nnvitals.gradients.engine.judge import Settings, judge
from nnvitals.gradients.engine.precision import precision_with_error
from nnvitals.gradients.frameworks import Binding, Flat, WrongShape
from nnvitals.gradients.projection import Projection, Reference
from nnvitals.gradients.result import ArgumentCheck, GradientCheck, combine, not_finite_at_x
from nnvitals.gradients.trees import leaves

_MODES = {"reverse": ["reverse"], "forward": ["forward"], "both": ["reverse", "forward"]}
_LINEAR = 0.1
_NOT_LINEAR = (
    "the backward pass is not linear in its incoming gradient, as when it ignores or clips it"
)
_UNUSED = "no output depends on the arguments. Make the function use the tensors that it is given"
_ROUNDS = (
    "The backward pass rounds to fewer digits than its dtype has, as under autocast or TF32. "
    "The error bars allow for that."
)
_OTHER_FUNCTION = (
    "its outputs are over 10% from those of the function, or differ in shape. "
    "Check the forward pass first"
)


def verify_backward(
    fn: Callable[..., Any],
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    mode: Literal["reverse", "forward", "both"] = "reverse",
    order: int = 1,
    reference: Callable[..., Any] | None = None,
    seed: int = 0,
    exhaustive: bool = False,
    progress: bool = True,
) -> GradientCheck:
    """Judge the derivatives that torch or JAX gives for fn(*args, **kwargs).

    Args:
        fn: a function, an `autograd.Function` or an `nn.Module`, whose parameters are checked too.
        args, kwargs: may nest arrays. In torch, those that require grad are checked, or else all
            that are floating-point; in JAX, all that are floating-point.
        mode: "reverse" for the backward pass, "forward" for the JVP, or "both".
        order: 2 also checks the derivatives of the backward pass.
        reference: the same forward function, to be run in higher precision in place of `fn`.
        seed, exhaustive, progress: as for `verify_gradient`.
    """
    options.require_callable(fn=fn, reference=fn if reference is None else reference)
    if mode not in list(_MODES):
        raise InputError(f"unknown mode {mode!r}. Choose from: {', '.join(_MODES)}.")
    if order not in (1, 2) or isinstance(order, float):
        raise InputError(f"order must be 1 or 2; got {order!r}.")
    if not isinstance(kwargs or {}, Mapping):
        raise InputTypeError(f"kwargs must be a dict of keyword arguments; got {kwargs!r}.")
    settings = options.settings(seed, exhaustive, progress)
    binding = _bind(fn, args, kwargs or {})
    with binding.leaving_no_trace(), np.errstate(all="ignore"):
        flat = binding.flat(fn)
        precise = None if reference is None else _widest(binding, flat, reference)
        results = list(_check(binding, flat, precise, _MODES[mode], order, settings))
    return combine(
        [argument for result in results for argument in result.arguments],
        sum(result.evaluations for result in results),
        binding.notes + [note for result in results for note in result.notes],
    )


def assert_backward(fn: Callable[..., Any], *args: Any, **keywords: Any) -> GradientCheck:
    """As `verify_backward`, but raise AssertionError unless the verdict is "pass"."""
    __tracebackhide__ = True
    return options.require_pass(verify_backward(fn, *args, **keywords))


def _bind(fn: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Binding:
    binding: Binding | None = None
    is_module = "torch" in sys.modules and isinstance(fn, sys.modules["torch"].nn.Module)
    if is_module or any(map(is_torch, leaves((args, kwargs), "").values())):
        from nnvitals.gradients.frameworks.torch_binding import TorchBinding

        binding = TorchBinding(fn, args, kwargs)
    elif "jax" in sys.modules:
        from nnvitals.gradients.frameworks.jax_binding import JaxBinding

        binding = JaxBinding(args, kwargs)
    if not binding or not any(np.prod(array.shape) for array in binding.arrays.values()):
        raise InputTypeError(
            "found no floating-point torch or JAX array to differentiate. Pass the arrays as "
            "arguments; for NumPy code, use verify_gradient(f, grad_f, x)."
        )
    for name, array in binding.arrays.items():
        if array.dtype.itemsize == 1:
            raise InputError(f"{name} is an 8-bit float. Pass a wider one, and round it inside fn.")
    return binding


def _widest(binding: Binding, own: Flat, reference: Callable[..., Any]) -> Reference:
    """The most precise dtype that the reference accepts: it may hold float32 weights."""
    arrays = binding.arrays.values()
    binding.run(own, [like(array, to_numpy(array)) for array in arrays])  # it picks the outputs
    *wider, last = binding.wider_dtypes()
    for widen in wider:
        flat = binding.flat(reference, widen)
        try:
            binding.run(flat, [like(array, to_numpy(array), widen(array)) for array in arrays])
        except Error:
            raise
        except Exception:
            continue
        return flat, widen
    return binding.flat(reference, last), last


def _check(
    binding: Binding,
    flat: Flat,
    reference: Reference | None,
    modes: list[str],
    order: int,
    settings: Settings,
) -> Iterator[GradientCheck]:
    arrays, label = dict(binding.arrays), ""
    for remaining in reversed(range(order)):
        projection = Projection(binding, flat, Inputs(arrays), reference, settings.rng)
        if not projection.is_finite:
            yield not_finite_at_x()
            return
        if not projection.matches_reference():
            check = ArgumentCheck(name="reference", verdict="inconclusive", finding=_OTHER_FUNCTION)
            yield combine([check], projection.calls)
            return
        results = [_judge_mode(projection, mode, label, settings) for mode in modes]
        if not label and results[0] and not binding.connected:
            yield combine([ArgumentCheck(name="fn", verdict="inconclusive", finding=_UNUSED)], 1)
            return
        results[0] = replace(results[0], evaluations=results[0].evaluations + projection.calls)
        yield from results
        if not remaining or any(result.verdict == "fail" for result in results):
            return
        # The second order is the first order of the backward pass, as a function of all its inputs.
        flat = _backward_of(binding, flat, len(arrays))
        reference = reference and (_backward_of(binding, reference[0], len(arrays)), reference[1])
        arrays |= {f"incoming gradient {i}": c for i, c in enumerate(projection.cotangents())}
        label = "second order, "


def _backward_of(binding: Binding, flat: Flat, count: int) -> Flat:
    return lambda arrays: binding.vjp(flat, arrays[:count], arrays[count:])


def _judge_mode(projection: Projection, mode: str, label: str, settings: Settings) -> GradientCheck:
    label += "forward mode, " if mode == "forward" else ""
    try:
        problem = projection.problem(mode)
    except WrongShape as error:
        finding = str(error).partition("\n")[0].rstrip(".")
        check = ArgumentCheck(
            name=label + "backward", verdict="fail", cause="shape", finding=finding
        )
        return combine([check], 0)
    arguments = [replace(argument, name=label + argument.name) for argument in problem.arguments]
    result = judge(problem := replace(problem, arguments=arguments), settings)
    if result or mode == "forward":
        return result
    departure = projection.departure_from_linear()
    if (inner := precision_with_error(departure)) > problem.claim_precision:
        again = judge(projection.coarsened(problem, inner), settings)
        spent = result.evaluations + again.evaluations
        return replace(again, evaluations=spent, notes=(*again.notes, _ROUNDS))
    if result.verdict != "fail" or not departure > _LINEAR:
        return result
    checks = [
        replace(a, cause=None, factor=None, finding=_NOT_LINEAR) if a.verdict == "fail" else a
        for a in result.arguments
    ]
    return combine(checks, result.evaluations, result.notes)
