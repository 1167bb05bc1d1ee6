"""Comparing the claim with f along any direction."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nnvitals.gradients.engine.claim import Claim
from nnvitals.gradients.engine.noise import measure_noise
from nnvitals.gradients.engine.precision import SINGLE, norm, thinned
from nnvitals.gradients.engine.problem import Function, Indices, Problem
from nnvitals.gradients.engine.slope import Ladder, Line, Slope
from nnvitals.numeric import Floats

_BELOW_ZERO = 2.0**-100  # zero has no last place, but the search for a step must end


@dataclass(frozen=True)
class Reading:
    """The slope along the direction that has `weights` at the entries `where`."""

    where: Indices
    weights: Floats
    claimed: float
    tolerance: float
    slope: Slope

    @property
    def error(self) -> float:
        return self.claimed - self.slope.value

    @property
    def allowed(self) -> float:
        return self.slope.reach + self.tolerance

    @property
    def disagrees(self) -> bool:
        return abs(self.error) > self.allowed

    @property
    def is_entry(self) -> bool:
        return self.where.size == 1


class Gauge:
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.f, self.rng = Function(problem), rng
        self.claim = Claim(self.f, rng)
        own_size = np.where(self.f.size > 0, self.f.size, self.f.usual)
        self.predicted = norm(self.claim.values * own_size)
        self.noise = measure_noise(self.f, self.predicted, rng)
        self.ordinary = round(math.log2(self.f.eps) / 4)  # the level of a usual step
        # Short weights keep x + step exact; varied ones keep two errors from cancelling.
        self._bits = 5 if self.f.eps <= SINGLE.eps else 1

    def entry(self, index: int) -> Reading:
        where = np.array([index])
        return self.read(where, self.f.unit[where])

    def random_weights(self, where: Indices) -> Floats:
        steps = 2**self._bits
        sizes = self.rng.integers(steps, 2 * steps, where.size) / steps
        weights: Floats = self.f.unit[where] * sizes * self.rng.choice([-1, 1], where.size)
        return weights

    def read(self, where: Indices, weights: Floats, **search: int) -> Reading:
        claimed = self.claim.along(where, weights)
        tolerance = self.claim.tolerance(where, weights, claimed)
        slope = self.ladder(where, weights, claimed, tolerance).measure(**search)
        reading = Reading(where, weights, claimed, tolerance, slope)
        if reading.disagrees and slope.level > self.ordinary and slope.kink <= slope.bar:
            # A step long enough to beat the noise may pass over turns that the noise hides.
            # At a clear kink the claim jumps too, but there the step has seen the turn.
            bend = self.claim.bend(where, weights, 2.0**slope.level)
            if bend > abs(reading.error) / 3:
                return replace(reading, slope=replace(slope, bar=2 * abs(reading.error)))
        return reading

    def ladder(self, where: Indices, weights: Floats, claimed: float, tolerance: float) -> Ladder:
        f, unit = self.f, self.f.unit[where]
        ulp = max(float((f.ulp[where] / unit).max()), _BELOW_ZERO)
        sizes = f.size[where] / unit
        own = float(sizes[0] if where.size == 1 else np.median(thinned(sizes)))
        ordinary = self.ordinary
        line = Line(
            change=lambda step: f.change(where, step * weights),
            sigma=self.noise.sigma,
            eps=f.eps,
            goal=2 if self.claim.precision <= SINGLE else 1 / 8,
            ulp=ulp,
            finest=round(math.log2(ulp)) + (1 if where.size == 1 else self._bits),
            cautious=ordinary + math.floor(math.log2(own)) if 0 < own < 1 else ordinary,
            ordinary=ordinary,
        )
        return Ladder(line, claimed, tolerance)
