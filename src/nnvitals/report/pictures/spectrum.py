"""One layer's spectrum: its density on two scales, its tail, and the choice of xmin."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.analysis.layer import Layer
from nnvitals.numeric import Floats
from nnvitals.report.pictures.chart import (
    Axis,
    Chart,
    Mark,
    axis_over,
    floats,
    from_zero,
    nothing,
    rounded,
)
from nnvitals.spectra.fits.mle import tail_rates
from nnvitals.spectra.tail import above_rounding

EIGENVALUE, SHARE_ABOVE = "eigenvalue λ", "share of eigenvalues ≥ λ"
_BINS, _CANDIDATES, _RANKS = 36, 40, 64
_SMALLEST_LEFT_OUT = 50  # one in so many: those of a square matrix trail off over many decades
_ARC = np.sin(np.linspace(0, np.pi / 2, 41)) ** 3  # crowds the ends, where a curve is steep
_EVEN = np.linspace(0, 1, _BINS + 1)


class LayerPictures:
    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self._values = signal = signal_of(layer)
        fitted = signal.size > 1 and layer.alpha and layer.xmin
        self._alpha, self._xmin = (layer.alpha or 0, layer.xmin or 0) if fitted else (0, 0)
        self._start = min(int(signal.searchsorted(self._xmin)), signal.size - 1)
        self._first = signal.size // _SMALLEST_LEFT_OUT
        self._first = min(self._first, self._start) if fitted else self._first

    def all(self) -> list[Chart]:
        return [self.linear(), self.loglog(), self.tail(), self.scan()]

    def linear(self) -> Chart:
        title, values = "Spectrum, linear axes", self._values
        if not values.size:
            return self._nothing(title)
        # A few large eigenvalues would squeeze all the rest into one bin.
        bulk = max(values[values.size * 19 // 20], self._layer.mp_edge or 0, self._xmin)
        top = min(1.3 * bulk, 1.02 * values[-1])
        bars = self._bars(top * _EVEN)
        marks = [bars, *self._curves(lambda low: low * (top / low) ** _EVEN[::2])]
        beyond = values.size - int(values.searchsorted(top, side="right"))
        note = f"Beyond the axis: {beyond:,} more, up to {rounded(values[-1])}." if beyond else ""
        y = from_zero("density", 1.15 * floats(bars.y))  # room for the curves
        return Chart(title, Axis(EIGENVALUE, 0, top), y, marks, note)

    def loglog(self) -> Chart:
        title, values = "Spectrum, log-log axes", self._values
        if not values.size:
            return self._nothing(title)
        low, high = values[self._first] / 1.01, values[-1] * 1.01
        bars = self._bars(low * (high / low) ** _EVEN)
        marks = [bars, *self._curves(lambda low: np.array([low, high]))]
        y = axis_over("density", bars.y, log=True)
        y = y._replace(low=y.low / 2, high=y.high * 1.5)
        note = f"Left of the axis: the smallest {self._first:,}." if self._first else ""
        return Chart(title, axis_over(EIGENVALUE, [low, high], log=True), y, marks, note)

    def tail(self) -> Chart:
        title = "Tail (CCDF)"
        if not self._alpha:
            return self._nothing(title)
        tail = self._values[self._start :]
        x, share = survival(tail)
        ends = tail[[0, -1]]
        marks = [
            Mark("points", x, share, label=f"the tail of {tail.size:,} eigenvalues"),
            Mark("line", ends, (ends / ends[0]) ** (1 - self._alpha), "red", self._law()),
        ]
        y = axis_over("share of the tail ≥ λ", share, [share[0] / 1.5], log=True)
        note = f"{x.size} of them are drawn, spaced by rank." if x.size < tail.size else ""
        return Chart(title, axis_over(EIGENVALUE, ends, log=True), y, marks, note)

    def scan(self) -> Chart:
        title = "Choice of xmin"
        if not self._alpha:
            return self._nothing(title)
        logs = np.log(self._values)
        rates = tail_rates(logs)
        # Evenly spaced on the axis, and again by rank for the tail, where the choice is made.
        spaced = logs.searchsorted(logs[self._first] + (logs[-1] - logs[self._first]) * _EVEN[::2])
        starts = np.unique([*spaced, *(logs.size - _ranks(logs.size, _CANDIDATES)), self._start])
        starts = starts[(starts >= self._first) & (starts < rates.size)]
        x, distances = self._values[starts], _distances(logs, starts, rates[starts])
        least = self._layer.D or 0
        marks = [
            Mark("line", x, distances),
            self._xmin_rule(),
            Mark("points", [self._xmin], [least], "red", f"least distance, {least:.3f}"),
        ]
        x_axis = axis_over("candidate xmin", x, log=True)
        return Chart(title, x_axis, from_zero("KS distance", distances), marks)

    def _bars(self, edges: Floats) -> Mark:
        counts = np.diff(self._values.searchsorted(edges))
        return Mark("bars", edges, counts / self._values.size / np.diff(edges), label="eigenvalues")

    def _curves(self, from_xmin: Callable[[float], Floats]) -> list[Mark]:
        if not self._alpha:
            return []
        x, share = from_xmin(self._xmin), 1 - self._start / self._values.size
        law = share * (self._alpha - 1) / self._xmin * (x / self._xmin) ** -self._alpha
        return [*self._noise(), Mark("line", x, law, "red", self._law()), self._xmin_rule()]

    def _noise(self) -> list[Mark]:
        """The Marchenko-Pastur density of the eigenvalues that the spikes leave."""
        layer = self._layer
        bulk = self._values[: self._values.size - (layer.mp_spikes or 0)]
        if not (layer.mp_variance and bulk.any()):
            return []
        longer_side = bulk.mean() / layer.mp_variance
        mean, ratio = float(bulk.mean()), min(bulk.size / layer.rf / longer_side, 1)
        low, high = (1 - math.sqrt(ratio)) ** 2, (1 + math.sqrt(ratio)) ** 2
        x = (low + (high - low) * _ARC).clip(1e-9, high)
        density = np.sqrt((high - x) * (x - low).clip(1e-12)) / (2 * np.pi * ratio * x)
        share = bulk.size / self._values.size
        y = (density * share).clip(1e-12) / mean  # its ends run off a log axis, and leave no gap
        return [Mark("line", x * mean, y, "ink", "noise bulk", "dashed")]

    def _law(self) -> str:
        return f"fit, alpha = {self._alpha:.2f}"

    def _xmin_rule(self) -> Mark:
        return Mark("upright", [self._xmin], (), "muted", f"xmin = {rounded(self._xmin)}", "dotted")

    def _nothing(self, title: str) -> Chart:
        return nothing(
            title, f"Nothing to draw: {self._layer.cause or 'no eigenvalues were kept'}."
        )


def signal_of(layer: Layer) -> Floats:
    """The eigenvalues that were fitted: those above rounding error."""
    values = layer.eigenvalues
    values = above_rounding(values) if values.any() else values
    return values[values > 0]


def survival(values: Floats) -> tuple[Floats, Floats]:
    """Enough of the ascending values to draw, largest first, and the share at or above each."""
    ranks = _ranks(values.size, _RANKS)
    return values[-ranks], ranks / values.size


@lru_cache(maxsize=4096)
def _ranks(count: int, most: int) -> NDArray[Any]:
    """From 1 to `count`: spaced by ratio, as they are on a log axis."""
    if count <= most:
        return np.arange(1, count + 1)
    return np.unique((count ** np.linspace(0, 1, most)).round().astype(int))


def _distances(logs: Floats, starts: NDArray[Any], rates: Floats) -> Floats:
    """The Kolmogorov-Smirnov distance of the tail from each start, over all of its points."""
    above, distances = np.arange(logs.size, 0, -1.0), np.empty(starts.size)
    for i, (start, rate) in enumerate(zip(starts.tolist(), rates.tolist(), strict=True)):
        gaps = np.exp(rate * (logs[start] - logs[start:])) - above[start:] / above[start]
        distances[i] = np.abs(gaps).max()
    return distances
