"""Maximum-likelihood fit of a tail whose start minimises the Kolmogorov-Smirnov distance.

The conventions are WeightWatcher's, so that the numbers are too: the threshold counts as part of
the tail, and the law is compared with the lower step of the empirical distribution only.
"""

from typing import NamedTuple

import numpy as np

from nnvitals.numeric import Floats
from nnvitals.spectra.fits.result import PowerLawFit

# Fewer values than this get a bias-corrected estimate and a least tail size.
SMALL_SAMPLE = 20
SMALL_SAMPLE_TAIL = 8


class Tail(NamedTuple):
    start: int
    rate: float  # alpha - 1
    distance: float


def fit_mle(values: Floats, highest_xmin: float = np.inf) -> PowerLawFit:
    candidates = int(values.searchsorted(highest_xmin, side="right"))
    start, rate, distance = closest_tail(np.log(values), candidates)
    return PowerLawFit(
        method="mle",
        alpha=1 + rate,
        xmin=float(values[start]),
        xmax=float(values[-1]),
        tail_size=int(np.count_nonzero(values >= values[start])),
        D=distance,
        sigma=rate / (values.size - start) ** 0.5,
    )


def closest_tail(logs: Floats, candidates: int | None = None) -> Tail:
    """The best tail of the ascending logs that starts at one of the first `candidates`."""
    rates = tail_rates(logs)[:candidates]
    distance, start = _search(logs, rates)[0]
    return Tail(start, float(rates[start]), distance)


def closest_tail_leads(logs: Floats, margin: float) -> bool:
    """Whether every other tail's distance is greater by more than the margin."""
    return len(_search(logs, tail_rates(logs), margin)) == 1


def tail_rates(logs: Floats) -> Floats:
    """alpha - 1 for the tail from each of the ascending logs, as far as a tail may start."""
    n = logs.size
    sizes = np.arange(n, 1, -1)
    # sum(ln(x / xmin)) over each tail, built from gaps so that nothing cancels.
    log_sums = np.cumsum(((sizes - 1) * np.diff(logs))[::-1])[::-1]
    usable = log_sums > 0
    small = n < SMALL_SAMPLE
    if small:
        usable &= sizes >= min(n, SMALL_SAMPLE_TAIL)
    rates: Floats = (sizes - small)[usable] / log_sums[usable]
    return rates


def _search(logs: Floats, rates: Floats, margin: float = 0) -> list[tuple[float, int]]:
    """Return the least KS distance with its start, then any within a margin. Rates are alpha - 1.

    The answer is that of a full O(n^2) scan. A candidate's gap at any one point bounds its
    distance from below, and neighbours tend to fit worst at the same value or quantile. So each
    full evaluation is followed by a test of all others at those two points, which rules most out.
    """
    n = logs.size
    positions = np.arange(n)

    def gaps(start: np.ndarray | int, point: np.ndarray | int) -> Floats:
        fitted = -np.expm1(rates[start] * (logs[start] - logs[point]))
        gap: Floats = np.abs(fitted - (point - start) / (n - start))
        return gap

    starts = positions[: rates.size]
    bounds = gaps(starts, (starts + n) // 2)
    least, found = np.inf, []
    while starts.size:
        pick = bounds.argmin()
        start = int(starts[pick])
        tail_gaps = gaps(start, positions[start:])
        worst = int(tail_gaps.argmax())
        found.append((float(tail_gaps[worst]), start))
        least = min(least, found[-1][0])

        same_value = np.maximum(starts, start + worst)
        same_quantile = starts + worst * (n - starts) // (n - start)
        bounds = np.maximum.reduce([bounds, gaps(starts, same_value), gaps(starts, same_quantile)])
        alive = bounds <= least + margin
        alive[pick] = False
        starts, bounds = starts[alive], bounds[alive]
    return sorted(tail for tail in found if tail[0] <= least + margin)  # longer tails win ties
