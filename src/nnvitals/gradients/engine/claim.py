"""The claimed gradient, and the rounding error that each of its entries is allowed."""

from contextlib import suppress

import numpy as np

from nnvitals.gradients.engine.precision import SINGLE, dot, norm, precision_shown_by, rms, thinned
from nnvitals.gradients.engine.problem import Function, Indices, flatten
from nnvitals.numeric import Floats

_WOBBLE_MARGIN = 16
_ROUNDINGS = 6


class Claim:
    def __init__(self, f: Function, rng: np.random.Generator) -> None:
        self._f = f
        self.given = flatten(f.problem.claim)
        self.values = np.where(np.isfinite(self.given) & f.movable, self.given, 0)
        self.precision = max(f.problem.claim_precision, precision_shown_by(self.values))
        self.floor = np.empty_like(self.values)  # the part of the tolerance that is not relative
        self.is_rounding: list[bool] = []  # for each argument: is the claim just rounding error?

        wobble, is_half = self._wobble(), self.precision > SINGLE
        for span in f.spans:
            values, size = self.values[span], f.size[span]
            # Where entries have different units, only their products with x can be compared.
            scaled = np.where(size > 0, rms(values * size) / size, np.inf)
            typical = np.minimum(rms(values), np.inf if is_half else scaled)
            live = wobble[span][(values != 0) | (wobble[span] != 0)]
            usual = float(np.quantile(thinned(live), 0.75, method="lower")) if live.size else 0.0
            excess = _WOBBLE_MARGIN * max(0, usual - 2 * self.precision.eps * rms(values))
            share = typical / rms(values) if values.any() else 1
            self.floor[span] = self.precision.typical * typical + excess * share
            self.is_rounding.append(rms(values) <= excess)
        if is_half:
            self.floor += self._jumps(rng)

    def along(self, where: Indices, weights: Floats) -> float:
        if self._f.problem.along is None:
            return dot(self.values[where], weights)
        direction = np.zeros_like(self.values)
        direction[where] = weights
        return self._f.problem.along(self._f.split(direction))

    def tolerance(self, where: Indices, weights: Floats, claimed: float) -> float:
        own = max(abs(claimed), norm(self.values[where] * weights))
        return self.precision.own * own + norm(self.floor[where] * weights)

    def bend(self, where: Indices, weights: Floats, step: float) -> float:
        """How far the claimed slope, averaged over both ends of a step, is from that at x."""
        f, shift, bend = self._f, np.zeros_like(self.values), 0.0
        shift[where] = step * weights
        for t in (0.4, 0.7, 1) if f.problem.gradient else ():  # one length may span whole periods
            ends = [self._at(f.x + side * shift)[where] for side in (t, -t)]
            moves = np.array([dot(end - self.values[where], weights) for end in ends])
            moves = moves[np.isfinite(moves)]
            bend = max(bend, abs(moves.mean()) if moves.size else np.inf)
        return bend

    def _at(self, x: Floats) -> Floats:
        """The claim at another point; NaN where there is none."""
        if gradient := self._f.problem.gradient:
            with suppress(Exception):  # outside the domain
                return flatten(gradient(self._f.split(x)))
        return np.full_like(self.values, np.nan)

    def _jumps(self, rng: np.random.Generator) -> Floats:
        """How far each entry can jump when the entries of x are rounded differently.

        In half precision an inner value near a kink often lands on its other side.
        """
        jumps = np.zeros_like(self.values)
        for _ in range(_ROUNDINGS):
            shift = self.precision.eps * rng.choice([-1, 1], jumps.size)
            ahead, behind = (self._at(self._f.x * (1 + side * shift)) for side in (1, -1))
            jumps = np.fmax(jumps, np.abs(ahead + behind - 2 * self.values))
        return np.nan_to_num(jumps, posinf=0)

    def _wobble(self) -> Floats:
        """How far each entry moves when x moves by a rounding error.

        Near a minimum that is all there is to the gradient. Scaling x keeps its ties and zeros,
        and taking the lesser of two sides ignores a kink on one of them.
        """
        nearby = (self._at(self._f.x * (1 + side * self.precision.eps)) for side in (-1, 1))
        moves = [np.abs(values - self.values) for values in nearby]
        wobble: Floats = np.nan_to_num(np.fmin(*moves), nan=0, posinf=0)
        return wobble
