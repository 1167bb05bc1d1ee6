"""A caller's torch or JAX function as a map from a list of arrays to a list of arrays."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Any, Protocol

from nnvitals.terminal import first_of

Flat = Callable[[list[Any]], list[Any]]


class WrongShape(Exception):
    """The framework refused what a backward pass returned."""


def left_out(names: Collection[str], why: str) -> list[str]:
    """A note, unless there are no names."""
    return [f"Not checked, since {why}: {first_of(sorted(names), 3)}."] if names else []


class Binding(Protocol):
    """Gradients of complex arrays are d/d(real) + i d/d(imaginary), as in torch."""

    arrays: dict[str, Any]  # those to differentiate, by name
    notes: list[str]
    connected: bool  # whether the last backward pass reached any of them

    def flat(self, fn: Callable[..., Any], widen: Callable[[Any], Any] | None = None) -> Flat:
        """`fn` on the caller's arguments with `arrays` replaced, and the others widened."""

    def wider_dtypes(self) -> list[Callable[[Any], Any]]:
        """Functions from an array to a more precise dtype for it, the most precise first."""

    def run(self, flat: Flat, primals: list[Any]) -> list[Any]: ...

    def vjp(self, flat: Flat, primals: list[Any], cotangents: list[Any]) -> list[Any]: ...

    def jvp(self, flat: Flat, primals: list[Any], tangents: list[Any]) -> list[Any]: ...

    def leaving_no_trace(self) -> AbstractContextManager[None]: ...
