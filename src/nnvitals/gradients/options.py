"""What `verify_gradient` and `verify_backward` have in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral
from time import monotonic
from typing import Any

import numpy as np

from nnvitals.errors import InputError, InputTypeError
from nnvitals.gradients.engine.judge import Settings
from nnvitals.gradients.result import GradientCheck

_SLOW_SECONDS = 2


def settings(seed: int, exhaustive: bool, progress: bool) -> Settings:
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number of at least 0; got {seed!r}.")
    return Settings(np.random.default_rng(seed), exhaustive, _bar_when_slow if progress else iter)


def require_callable(**functions: Callable[..., Any]) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise InputTypeError(
                f"{name} must be a function, since it is called at several points; "
                f"got {type(function).__name__}."
            )


def require_pass(result: GradientCheck) -> GradientCheck:
    __tracebackhide__ = True  # pytest then shows the caller's line
    if not result:
        raise AssertionError(str(result))
    return result


def _bar_when_slow(items: Sequence[Any]) -> Iterator[Any]:
    started = monotonic()
    for done, item in enumerate(items):
        if monotonic() - started > _SLOW_SECONDS:
            yield from _bar(items, done)
            return
        yield item


def _bar(items: Sequence[Any], done: int) -> Iterable[Any]:
    from tqdm import tqdm

    return tqdm(
        items[done:], "Checking", total=len(items), initial=done, leave=False, mininterval=1
    )
