"""JAX: functions of pytrees, with or without `custom_vjp` and `custom_jvp`."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp

from nnvitals.gradients.arrays import is_inexact
from nnvitals.gradients.frameworks import Flat, WrongShape, left_out
from nnvitals.gradients.trees import Visit, leaves

_WRONG_SHAPE = re.compile(r"Custom VJP.*(shape|structure)", re.DOTALL)


def _map_leaves(visit: Visit, tree: Any, name: str) -> Any:
    paths = jax.tree_util
    return paths.tree_map_with_path(lambda p, leaf: visit(name + paths.keystr(p), leaf), tree)


class JaxBinding:
    def __init__(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._args, self._kwargs = args, dict(kwargs)
        given = leaves(args, "args", _map_leaves) | leaves(self._kwargs, "kwargs", _map_leaves)
        # Beside arrays, a Python number is a setting such as a rate, and may have to be static.
        chosen = {name: value for name, value in given.items() if is_inexact(value)} or {
            name: value for name, value in given.items() if isinstance(value, float | complex)
        }
        self.arrays = {name: jnp.asarray(value) for name, value in chosen.items()}
        numbers = {name for name, value in given.items() if isinstance(value, float | complex)}
        self.notes = left_out(numbers - chosen.keys(), "they are not arrays")
        self.connected = True

    def flat(self, fn: Callable[..., Any], widen: Callable[[Any], Any] | None = None) -> Flat:
        def call(primals: list[Any]) -> list[Any]:
            supply = dict(zip(self.arrays, primals, strict=True)).get
            args = _map_leaves(supply, self._args, "args")
            output = fn(*args, **_map_leaves(supply, self._kwargs, "kwargs"))
            return [leaf for leaf in jax.tree.leaves(output) if is_inexact(leaf)]

        return call

    def wider_dtypes(self) -> list[Callable[[Any], Any]]:
        # JAX's default float is float64 only where that is switched on.
        return [lambda array: jnp.promote_types(array.dtype, jnp.zeros(()).dtype)]

    def run(self, flat: Flat, primals: list[Any]) -> list[Any]:
        return flat(primals)

    def vjp(self, flat: Flat, primals: list[Any], cotangents: list[Any]) -> list[Any]:
        outputs, backward = jax.vjp(flat, primals)
        incoming = [jnp.conj(c).astype(y.dtype) for c, y in zip(cotangents, outputs, strict=True)]
        try:
            return [jnp.conj(gradient) for gradient in backward(incoming)[0]]
        except (TypeError, ValueError) as error:
            if _WRONG_SHAPE.search(str(error)):
                raise WrongShape(str(error)) from error
            raise

    def jvp(self, flat: Flat, primals: list[Any], tangents: list[Any]) -> list[Any]:
        return list(jax.jvp(flat, (primals,), (tangents,))[1])

    def leaving_no_trace(self) -> AbstractContextManager[None]:
        return nullcontext()
