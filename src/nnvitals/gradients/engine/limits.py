"""What readings that agree with the claim rule out, and whether that is enough for a pass."""

import math
from dataclasses import dataclass

import numpy as np

from nnvitals.gradients.engine.gauge import Gauge, Reading
from nnvitals.gradients.engine.precision import dot, norm, rms

# An error is sure to show once it exceeds the bar, the measurement's own error, and what a
# second look at a disagreement adds to the bar.
_SURE = 3
_NEARBY = 1 / 64
_STATIONARY = 1e-3


@dataclass(frozen=True)
class Limits:
    """Shares of the gradient; for a zero gradient, of the slopes that f has nearby."""

    entry: float  # the error in any one entry that would have shown
    factor: float  # the error in all entries alike that would have shown
    blur: float  # the error bars taken together
    worst: int  # the entry that is least sure
    absolute: float  # `entry`, in the gradient's own units
    kinks: int  # how many entries were found to lie on one


def find_limits(gauge: Gauge, span: slice, cover: list[Reading], others: list[Reading]) -> Limits:
    claim = np.abs(gauge.claim.values)
    return _limits(gauge, span, cover, others, rms(claim[span]))


def zero_limits(gauge: Gauge, position: int, cover: list[Reading]) -> Limits | None:
    """The limits for a gradient that is zero but for rounding; None for any other."""
    f, span = gauge.f, gauge.f.spans[position]
    entries = span.start + np.flatnonzero(f.movable[span])
    shift = _NEARBY * gauge.random_weights(entries)
    bend = abs(f.change(entries, shift) + f.change(entries, -shift)) - 16 * gauge.noise.sigma
    nearby = bend / _NEARBY**2 if bend > 0 else 0.0
    if gauge.claim.is_rounding[position]:
        nearby = max(nearby, f.problem.magnitude, gauge.predicted)
    elif norm(gauge.claim.values[span] * f.unit[span]) > _STATIONARY * nearby:
        return None
    return _limits(gauge, span, cover, [], nearby / norm(f.unit[span]))


def _limits(
    gauge: Gauge, span: slice, cover: list[Reading], others: list[Reading], typical: float
) -> Limits:
    claim = gauge.claim.values
    entry, absolute, worst, blurs, factor = 0.0, 0.0, span.start, [], math.inf
    for position, reading in enumerate(cover + others):
        inside = (reading.where >= span.start) & (reading.where < span.stop)
        if not inside.any():
            continue
        where, weights = reading.where[inside], reading.weights[inside]
        share = reading.claimed if inside.all() else dot(claim[where], weights)
        if share and (inside.all() or not gauge.f.problem.along):
            factor = min(factor, _SURE * reading.allowed / abs(share))
        if position >= len(cover):
            continue
        # At one entry's kink the whole range is right. In a probe it hides the other entries.
        sharp = reading.slope.bar + reading.tolerance
        hidden = _SURE * (sharp if reading.is_entry else reading.allowed) / np.abs(weights)
        sizes = np.maximum(np.abs(claim[where]), typical)
        shares = np.where(hidden > 0, hidden / sizes, 0)
        blurs.append(np.float64(sharp) / rms(weights * sizes) if sharp else 0)
        absolute = max(absolute, float(hidden.max()))
        if shares.max() > entry:
            entry, worst = float(shares.max()), int(where[shares.argmax()])
    blur = norm(np.array(blurs)) / math.sqrt(span.stop - span.start)
    kinks = sum(r.is_entry and r.slope.kink > r.slope.bar for r in cover)
    return Limits(entry, min(factor, entry), blur, worst, absolute, kinks)
