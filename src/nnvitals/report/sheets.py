"""Which pictures go into an image file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from nnvitals.analysis.comparison.result import Comparison
from nnvitals.analysis.history.result import History
from nnvitals.analysis.layer import Layer
from nnvitals.analysis.result import Analysis
from nnvitals.errors import InputError
from nnvitals.gradients.result import GradientCheck
from nnvitals.report.pictures import comparison, eigenvalues, gradients, model
from nnvitals.report.pictures.chart import Grid, Picture, nothing
from nnvitals.report.pictures.history import HistoryPictures
from nnvitals.report.pictures.spectrum import LayerPictures
from nnvitals.terminal import first_of


class Sheet(NamedTuple):
    title: str
    rows: Sequence[Sequence[Picture]]


def sheet_of(result: Analysis | Comparison | History | GradientCheck) -> Sheet:
    match result:
        case GradientCheck():
            return gradient_sheet(result)
        case Analysis(layers=[layer]):
            return layer_sheet(result, layer.name)._replace(title=result.source)
        case Analysis():
            layers = model.in_depth_order(result.layers)
            if not result.summary.layers_fitted:
                return _stacked(result.source, model.rank_by_depth(layers))
            return _stacked(result.source, model.alpha_by_depth(layers), model.block_map(layers))
        case Comparison():
            pairs = model.in_depth_order(result.layers)
            return _stacked(
                f"{result.before} \N{RIGHTWARDS ARROW} {result.after}",
                comparison.distance_by_depth(pairs),
                comparison.distance_map(pairs),
                comparison.alpha_shifts(pairs),
            )
        case History():
            pictures = HistoryPictures(result)
            return _stacked(result.source, pictures.alphas(), pictures.map())


def layer_sheet(result: Analysis | Comparison | History, name: str) -> Sheet:
    names = [layer.name for layer in result.layers]
    if not names:
        raise InputError("the result has no layer to draw. Its .html report says why.")
    if name not in names:
        alike = [known for known in names if name.removesuffix(".weight") in known] or names
        raise InputError(f"there is no layer {name!r}. Choose from: {first_of(alike, 3)}.")
    match result:
        case Analysis():
            charts = LayerPictures(result.layers[names.index(name)]).all()
        case Comparison():
            charts = comparison.overlaid(result.layers[names.index(name)])
        case History():
            charts = HistoryPictures(result).course(result.layers[names.index(name)])
    return Sheet(name, [charts[:2], charts[2:]])


def gradient_sheet(check: GradientCheck, *more: Picture) -> Sheet:
    worst = gradients.worst_argument(check)
    pictures = [gradients.claimed_vs_measured(check.arguments), gradients.wrong_elements(worst)]
    return Sheet(str(check).splitlines()[0], [[*pictures, *more]])


def matrix_sheet(source: str, layer: Layer, own: NDArray[Any] | None) -> Sheet:
    """`own` holds the eigenvalues of a square matrix itself, which get a row of their own."""
    pictures = LayerPictures(layer)
    rows: list[list[Picture]] = [[pictures.linear(), pictures.loglog(), pictures.tail()]]
    if own is None:
        return Sheet(f"{source}: the eigenvalues of W\u1d40W", rows)
    try:
        fit = eigenvalues.loglog_fit(own)
    except InputError as error:
        fit = nothing("Log-log histogram", f"Nothing to draw: {error}")
    first = [eigenvalues.magnitudes(own), eigenvalues.complex_plane(own), fit]
    return Sheet(f"{source}: the eigenvalues of W above, and of W\u1d40W below", [first, *rows])


def _stacked(title: str, first: Picture, *rest: Picture) -> Sheet:
    drawn = [picture for picture in rest if isinstance(picture, Grid) or picture.marks]
    return Sheet(title, [[picture] for picture in (first, *drawn)])
