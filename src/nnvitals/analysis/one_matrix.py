"""How a single matrix prints: its eigenvalues, their distribution and the fit."""

import math
import textwrap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.analysis.layer import Layer
from nnvitals.numeric import Floats
from nnvitals.terminal import plain

_SHOWN = 10
_BINS = 12
_BAR = 40
_WIDTH = 80


def distribution(layer: Layer) -> tuple[Floats, NDArray[np.int64]]:
    """Edges and counts of a logarithmic histogram of the eigenvalues that are not zero."""
    values = layer.eigenvalues[layer.eigenvalues.size - (layer.matrix_rank or 0) :]
    if not values.size:
        return np.empty(0), np.empty(0, np.int64)
    bins = min(_BINS, values.size) if values[-1] > 1.01 * values[0] else 1
    edges = np.geomspace(values[0], values[-1], bins + 1)
    return edges, np.bincount(edges[1:-1].searchsorted(values, side="right"), minlength=bins)


def describe_matrix(source: str, layer: Layer, own: NDArray[Any] | None) -> str:
    """`own` holds the eigenvalues of a square matrix itself, largest first."""
    rows, columns = layer.shape
    gram = "W^T W" if rows >= columns else "W W^T"
    sections = [
        [f"{plain(source)}: a {rows} x {columns} matrix W of rank {layer.matrix_rank}"],
        [] if own is None else _listed("Eigenvalues of W", own),
        _listed(f"Eigenvalues of {gram}", layer.eigenvalues[::-1]),
        _histogram(f"Distribution of the eigenvalues of {gram}", *distribution(layer)),
        _fit(layer),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _listed(title: str, values: NDArray[Any]) -> list[str]:
    shown = [f"{value if value.imag else value.real:.6g}" for value in values[:_SHOWN]]
    more = f" and {values.size - _SHOWN:,} more" if values.size > _SHOWN else ""
    return [f"{title}, largest first:", *_indented(", ".join(shown) + more)] if shown else []


def _histogram(title: str, edges: Floats, counts: NDArray[np.int64]) -> list[str]:
    bars = ["#" * math.ceil(_BAR * count / counts.max()) for count in counts]
    lines = [
        f"  {low:>9.3g} to {high:<9.3g} {count:>5} {bar}".rstrip()
        for low, high, count, bar in zip(edges[:-1], edges[1:], counts, bars, strict=True)
    ]
    return [f"{title}:", *lines] if lines else []


def _fit(layer: Layer) -> list[str]:
    if layer.alpha is None:
        return ["No power-law fit:", *_indented(str(layer.cause))]
    fit = (
        f"alpha {layer.alpha:.2f} (90% interval {layer.alpha_low:.2f} to {layer.alpha_high:.2f}), "
        f"from the {layer.num_pl_spikes} eigenvalues of {layer.xmin:.4g} and above; "
        f"Kolmogorov-Smirnov distance {layer.D:.3f}"
    )
    verdict = f"As a layer, it would be {layer.verdict}:"
    return ["Power-law fit:", *_indented(fit), "", verdict, *_indented(layer.explanation)]


def _indented(text: str) -> list[str]:
    return [f"  {line}" for line in textwrap.wrap(text, _WIDTH - 2, break_on_hyphens=False)]
