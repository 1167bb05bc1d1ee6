"""torch: functions, `autograd.Function`s, custom ops and modules."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad

from nnvitals.errors import InputError
from nnvitals.gradients.arrays import is_inexact
from nnvitals.gradients.frameworks import Flat, WrongShape, left_out
from nnvitals.gradients.frameworks.torch_state import Snapshot
from nnvitals.gradients.trees import leaves, map_leaves

_WRONG_SHAPE = re.compile(r"returned an (invalid gradient.*shape|incorrect number of gradients)")
_NOT_FUNCTIONAL = (torch.jit.ScriptModule, torch.nn.DataParallel)
_RANDOM = (
    "The function is random (is dropout left on?). Every call was given the same random "
    "numbers, so the verdict holds for that one draw."
)


class TorchBinding:
    def __init__(self, fn: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._args, self._kwargs = args, kwargs
        self._parameters = dict(fn.named_parameters()) if isinstance(fn, torch.nn.Module) else {}
        given = leaves(args, "args") | leaves(kwargs, "kwargs") | self._parameters
        tensors = {name: value for name, value in given.items() if torch.is_tensor(value)}
        self._state = Snapshot(given.values())
        if isinstance(fn, torch.nn.Module):
            self._state.add(fn)
        inexact = {name: tensor for name, tensor in tensors.items() if is_inexact(tensor)}
        self.arrays = {name: t for name, t in inexact.items() if t.requires_grad} or inexact
        for name, tensor in self.arrays.items():
            if tensor.layout != torch.strided or tensor.is_meta or tensor.is_nested:
                raise InputError(
                    f"{name} is sparse, nested or on the meta device. Pass a dense tensor with "
                    "values, and convert it inside the function."
                )
        self.notes = left_out(inexact.keys() - self.arrays.keys(), "they do not require grad")
        self.connected = True
        # A function may reach a parameter through its module, and not through the copy passed.
        self._originals = {
            tensor: position
            for position, tensor in enumerate(self.arrays.values())
            if isinstance(tensor, torch.nn.Parameter) and tensor.requires_grad
        }
        self._differentiable: list[int] | None = None

    def flat(self, fn: Callable[..., Any], widen: Callable[[Any], Any] | None = None) -> Flat:
        if isinstance(fn, type) and issubclass(fn, torch.autograd.Function):
            fn = fn.apply
        module = fn if isinstance(fn, torch.nn.Module) else None
        own: dict[str, Any] = dict(module.named_parameters()) if module is not None else {}
        if missing := (self._parameters.keys() & self.arrays.keys()) - own.keys():
            raise InputError(
                f"the reference has no parameter {min(missing)!r}. For a module, pass a module "
                "with the same parameters; it may be the same one."
            )
        if module is not None:
            self._state.add(module)
            own |= dict(module.named_buffers()) if widen else {}
        first = True

        def call(primals: list[Any]) -> list[Any]:
            nonlocal first
            varied = dict(zip(self.arrays, primals, strict=True))

            def supply(name: str, value: Any) -> Any:
                if not torch.is_tensor(value):
                    return value
                if name in varied:
                    return _copy_with_strides(varied[name], self.arrays[name])
                dtype = widen(value) if widen and is_inexact(value) else value.dtype
                return value.detach().to(dtype, copy=True)

            self._state.restore()
            for original, position in self._originals.items():
                original.data = primals[position].detach().to(original.dtype)
            args = map_leaves(supply, self._args, "args")
            kwargs = dict(map_leaves(supply, self._kwargs, "kwargs"))
            with self._state.watching_modules() if first else nullcontext():
                if module is None or isinstance(module, _NOT_FUNCTIONAL):
                    output = fn(*args, **kwargs)
                else:
                    weights = {name: supply(name, tensor) for name, tensor in own.items()}
                    output = torch.func.functional_call(module, weights, args, kwargs)
            if first and self._state.drew_random_numbers():
                self.notes.append(_RANDOM)
            first = False
            return self._outputs(output)

        return call

    def _outputs(self, output: Any) -> list[Any]:
        tensors = [t for t in leaves(output, "").values() if torch.is_tensor(t) and is_inexact(t)]
        if self._differentiable is None:
            # Beside others, an output without a graph is a statistic. Alone, it is a mistake.
            attached = [i for i, tensor in enumerate(tensors) if tensor.requires_grad]
            self._differentiable = attached or list(range(len(tensors)))
            others = {f"output {i}" for i in range(len(tensors)) if i not in self._differentiable}
            self.notes += left_out(others, "they do not require grad")
        return [tensors[i].to_dense() for i in self._differentiable if i < len(tensors)]

    def wider_dtypes(self) -> list[Callable[[Any], Any]]:
        def at_least(dtype: torch.dtype, tensor: torch.Tensor) -> torch.dtype:
            return torch.promote_types(tensor.dtype, dtype)

        return [partial(at_least, dtype) for dtype in (torch.float64, torch.float32)]

    def run(self, flat: Flat, primals: list[Any]) -> list[Any]:
        # Without a graph, some modules take another path than the one that is differentiated.
        return flat([primal.requires_grad_() for primal in primals])

    def vjp(self, flat: Flat, primals: list[Any], cotangents: list[Any]) -> list[Any]:
        outputs = self.run(flat, primals)
        pairs = [
            (y, c.clone()) for y, c in zip(outputs, cotangents, strict=True) if y.requires_grad
        ]
        if not pairs:
            self.connected = False
            return [torch.zeros_like(primal) for primal in primals]
        try:
            gradients = torch.autograd.grad(
                [output for output, _ in pairs],
                [*primals, *self._originals],
                [cotangent for _, cotangent in pairs],
                retain_graph=True,  # the function may use part of a graph of the caller's
                create_graph=any(cotangent.requires_grad for cotangent in cotangents),
                allow_unused=True,
            )
        except RuntimeError as error:
            if _WRONG_SHAPE.search(str(error)):
                raise WrongShape(str(error)) from error
            raise
        self.connected = any(gradient is not None for gradient in gradients)
        totals = list(map(torch.zeros_like, primals))
        positions = [*range(len(primals)), *self._originals.values()]
        for position, gradient in zip(positions, gradients, strict=True):
            if gradient is not None:
                totals[position] = totals[position] + gradient.to_dense()
        return totals

    def jvp(self, flat: Flat, primals: list[Any], tangents: list[Any]) -> list[Any]:
        with forward_ad.dual_level():
            primals = [primal.requires_grad_() for primal in primals]
            outputs = flat(list(map(forward_ad.make_dual, primals, tangents)))
            duals = [forward_ad.unpack_dual(output) for output in outputs]  # type: ignore[no-untyped-call]
        return [torch.zeros_like(value) if tangent is None else tangent for value, tangent in duals]

    @contextmanager
    def leaving_no_trace(self) -> Iterator[None]:
        try:
            with torch.inference_mode(False), torch.enable_grad():
                yield
        finally:
            self._state.restore()


def _copy_with_strides(values: torch.Tensor, template: torch.Tensor) -> torch.Tensor:
    """A kernel that assumes contiguous memory must meet the caller's own layout."""
    span = 1
    for stride, length in sorted(zip(template.stride(), template.shape, strict=True)):
        if length > 1 and stride < span:  # an expanded tensor's entries could not vary separately
            return values.clone()
        span += stride * (length - 1)
    if template.is_contiguous():
        return values.clone()
    return values.new_empty_strided(template.shape, template.stride()).copy_(values)
