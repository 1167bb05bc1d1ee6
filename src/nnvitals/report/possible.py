"""Refusing a saved result whose values have the right types, but could not have been measured."""

from collections.abc import Iterator

import numpy as np

from nnvitals.analysis.comparison.result import Comparison
from nnvitals.analysis.history.course import Course
from nnvitals.analysis.history.result import History
from nnvitals.analysis.layer import Layer
from nnvitals.records import damaged
from nnvitals.report.json_format import Result

_MOST = 2**53  # a count beyond this is not exact as a float


def check_possible(result: Result) -> None:
    for name, field, possible in _rules(result):
        if not possible:
            raise damaged(f"layer {name!r} has an impossible {field!r}")


def _rules(result: Result) -> Iterator[tuple[str, str, bool]]:
    if isinstance(result, History):
        for course in result.layers:
            yield from ((course.name, *rule) for rule in _of_course(course))
        return
    if isinstance(result, Comparison):
        layers = tuple(side for pair in result.layers for side in (pair.before, pair.after))
    else:
        layers = result.layers
    for layer in layers:
        yield from ((layer.name, *rule) for rule in _of_layer(layer))


def _of_layer(layer: Layer) -> Iterator[tuple[str, bool]]:
    for field in "N", "M", "rf", "num_evals":
        yield field, 0 < getattr(layer, field) < _MOST
    for field in "alpha", "xmin", "mp_variance", "mp_spikes":
        yield field, (getattr(layer, field) or 0) >= 0
    for field in "alpha_low", "alpha_high":
        yield field, layer.alpha is None or getattr(layer, field) is not None
    values = layer.eigenvalues
    yield "eigenvalues", bool(np.all(values[:-1] <= values[1:]) and np.all(values[-1:] >= 0))


def _of_course(course: Course) -> Iterator[tuple[str, bool]]:
    yield "readings", bool(course.readings)
    for reading in course.readings:
        yield "num_evals", 0 < reading.num_evals < _MOST
        yield "spectrum", reading.spectrum.size == reading.ranks.size
