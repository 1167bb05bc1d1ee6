"""Pictures as matplotlib axes. Each function draws on `ax`, or on a new figure, and returns it.

None of them calls `show`. Save a picture with `ax.figure.savefig("name.pdf")`.
"""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal, TypeVar

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from nnvitals.analysis.comparison.change import LayerChange
from nnvitals.analysis.comparison.result import Comparison
from nnvitals.analysis.history.result import History
from nnvitals.analysis.layer import Layer
from nnvitals.analysis.result import Analysis
from nnvitals.errors import InputError, InputTypeError
from nnvitals.gradients.result import ArgumentCheck, GradientCheck
from nnvitals.gradients.steps import errors_by_step
from nnvitals.report.drawing import draw, size_for
from nnvitals.report.pictures import comparison, eigenvalues, gradients, model
from nnvitals.report.pictures.chart import Picture
from nnvitals.report.pictures.history import HistoryPictures
from nnvitals.report.pictures.spectrum import LayerPictures
from nnvitals.sources.options import Globs, as_tuple

__all__ = [
    "alpha_by_depth",
    "block_map",
    "claimed_vs_measured",
    "complex_plane",
    "distances",
    "history",
    "loglog_fit",
    "magnitudes",
    "power_laws",
    "spectrum",
    "step_sizes",
    "tail",
    "wrong_elements",
    "xmin_scan",
]

_Record = TypeVar("_Record")


def magnitudes(values: ArrayLike, ax: Axes | None = None, *, bins: int = 30) -> Axes:
    """A histogram of the magnitudes of eigenvalues, real or complex."""
    return _show(eigenvalues.magnitudes(values, bins), ax)


def complex_plane(values: ArrayLike, ax: Axes | None = None) -> Axes:
    """Eigenvalues as points in the complex plane."""
    return _show(eigenvalues.complex_plane(values), ax)


def loglog_fit(values: ArrayLike, ax: Axes | None = None) -> Axes:
    """A log-log histogram of magnitudes, with the line and alpha of the "loglog" fit."""
    return _show(eigenvalues.loglog_fit(values), ax)


def power_laws(
    exponents: ArrayLike = eigenvalues.EXPONENTS, ax: Iterable[Axes] | None = None
) -> Iterable[Axes] | NDArray[Any]:
    """x^-alpha for each exponent, on linear and on log-log axes. Here `ax` is a pair."""
    charts = eigenvalues.power_laws(exponents)
    ax = _new_axes(charts) if ax is None else ax
    if np.shape(ax) != (2,):  # type: ignore[arg-type]
        raise InputTypeError("power_laws draws on two axes. Pass those of plt.subplots(1, 2).")
    for chart, side in zip(charts, ax, strict=True):
        _show(chart, side)
    return ax


def spectrum(
    layer: Layer | LayerChange, ax: Axes | None = None, *, scale: Literal["log", "linear"] = "log"
) -> Axes:
    """A layer's eigenvalues with the fit, xmin and the noise curve; or a pair's, overlaid."""
    if scale not in ("log", "linear") or (isinstance(layer, LayerChange) and scale != "log"):
        raise InputError(f"scale must be 'log' or, for a single layer, 'linear'; got {scale!r}.")
    if isinstance(layer, LayerChange):
        return _show(comparison.overlaid(layer)[0], ax)
    pictures = LayerPictures(_layer(layer))
    return _show(pictures.loglog() if scale == "log" else pictures.linear(), ax)


def tail(layer: Layer | LayerChange, ax: Axes | None = None) -> Axes:
    """The share of a layer's tail at or above each eigenvalue, with the fit; or a pair's tails."""
    if isinstance(layer, LayerChange):
        return _show(comparison.overlaid(layer)[1], ax)
    return _show(LayerPictures(_layer(layer)).tail(), ax)


def xmin_scan(layer: Layer, ax: Axes | None = None) -> Axes:
    """The Kolmogorov-Smirnov distance against the start of the tail."""
    return _show(LayerPictures(_layer(layer)).scan(), ax)


def alpha_by_depth(result: Analysis | Comparison, ax: Axes | None = None) -> Axes:
    """Each layer's alpha with its interval; for a comparison, before and after."""
    if isinstance(result, Comparison):
        return _show(comparison.alpha_shifts(_pairs(result)), ax)
    return _show(model.alpha_by_depth(_layers(result)), ax)


def block_map(result: Analysis | Comparison, ax: Axes | None = None) -> Axes:
    """Alpha by block and layer kind; for a comparison, the distance moved."""
    if isinstance(result, Comparison):
        return _show(comparison.distance_map(_pairs(result)), ax)
    return _show(model.block_map(_layers(result)), ax)


def distances(result: Comparison, ax: Axes | None = None) -> Axes:
    """How far each layer moved between two models."""
    return _show(comparison.distance_by_depth(_pairs(result)), ax)


def history(result: History, ax: Axes | None = None, *, layers: Globs = None) -> Axes:
    """Alpha over the steps: of every layer with the median, or of those that match `layers`."""
    pictures = HistoryPictures(_expect(result, History, "nv.track or a Monitor's history"))
    if layers is None:
        return _show(pictures.alphas(), ax)
    patterns = as_tuple(layers)
    if not all(isinstance(glob, str) for glob in patterns):
        raise InputTypeError(f"layers takes names or globs, such as '*.mlp.*'; got {layers!r}.")
    chosen = [
        position
        for position, course in enumerate(result.layers)
        if any(course.name == glob or fnmatchcase(course.name, glob) for glob in patterns)
    ]
    if not chosen:
        raise InputError(f"no layer matches {layers!r}. The names are in the history's .layers.")
    return _show(pictures.alphas(chosen), ax)


def claimed_vs_measured(check: GradientCheck | ArgumentCheck, ax: Axes | None = None) -> Axes:
    """Each slope that a check read, against the claim. A right gradient lies on the diagonal."""
    arguments = [check] if isinstance(check, ArgumentCheck) else _check(check).arguments
    return _show(gradients.claimed_vs_measured(arguments), ax)


def wrong_elements(check: GradientCheck | ArgumentCheck, ax: Axes | None = None) -> Axes:
    """A map of the wrong entries of the worst array, or of `check[name]`."""
    if not isinstance(check, ArgumentCheck):
        check = gradients.worst_argument(_check(check))
    return _show(gradients.wrong_elements(check), ax)


def step_sizes(
    f: Callable[[Any], Any], grad_f: Callable[[Any], Any], x: Any, ax: Axes | None = None
) -> Axes:
    """Error against step size: a V for a right gradient, and a level floor for a wrong one.

    It takes the arguments of `verify_gradient`, and calls `f` 163 times.
    """
    return _show(gradients.step_sizes(errors_by_step(f, grad_f, x)), ax)


def _show(picture: Picture, ax: Axes | None) -> Axes:
    return draw(
        picture, _new_axes([picture])[0] if ax is None else _expect(ax, Axes, "plt.subplots")
    )


def _new_axes(pictures: Sequence[Picture]) -> Any:
    from matplotlib import pyplot as plt

    width, [height] = size_for([pictures])
    figure = plt.figure(figsize=(width, height), layout="constrained")
    return figure.subplots(1, len(pictures), squeeze=False)[0]


def _layers(given: object) -> list[Layer]:
    return model.in_depth_order(_expect(given, Analysis, "nv.analyze").layers)


def _pairs(given: object) -> list[LayerChange]:
    return model.in_depth_order(_expect(given, Comparison, "nv.compare").layers)


def _layer(given: object) -> Layer:
    if isinstance(given, Analysis) and len(given.layers) == 1:
        return given.layers[0]
    return _expect(given, Layer, "nv.analyze(...).layers")


def _check(given: object) -> GradientCheck:
    return _expect(given, GradientCheck, "nv.verify_gradient or nv.verify_backward")


def _expect(given: object, kind: type[_Record], origin: str) -> _Record:
    if not isinstance(given, kind):
        raise InputTypeError(
            f"expected the {kind.__name__} from {origin}; got {type(given).__name__}."
        )
    return given
