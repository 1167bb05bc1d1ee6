"""Naming the mistake. A cause is given only if it accounts for every reading."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from nnvitals.gradients.engine.gauge import Reading
from nnvitals.gradients.engine.survey import Survey
from nnvitals.gradients.result import Cause
from nnvitals.numeric import Floats

_CLEAR = 3  # an error of this many bars has a shape that can be told
_MAX_ISOLATED = 5
_ALONG_AXIS = 4


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause | None
    text: str
    factor: float | None = None


class Evidence:
    """The readings that concern one wrong argument."""

    def __init__(self, survey: Survey, position: int, readings: list[Reading]) -> None:
        self._survey, self._gauge = survey, survey.gauge
        f = survey.gauge.f
        self._span, self._shape = f.spans[position], f.problem.arguments[position].values.shape
        self._size = math.prod(self._shape)
        self.readings = [r for r in readings if math.isfinite(r.slope.bar)]
        self._widespread = any(r.disagrees and not r.is_entry for r in self.readings)

    def diagnose(self) -> Diagnosis:
        for explain in (self._missing, self._factor, self._transposed, self._local):
            if found := explain():
                return found
        return Diagnosis(None, "the gradient is wrong, and the errors fit no simple pattern")

    @property
    def _wrong(self) -> list[Reading]:
        return [r for r in self.readings if r.disagrees and r.is_entry]

    def _index(self, reading: Reading) -> tuple[int, ...]:
        flat = reading.where[0] - self._span.start
        return tuple(int(i) for i in np.unravel_index(flat, self._shape))

    def _missing(self) -> Diagnosis | None:
        values = self._gauge.claim.values
        wrong = [r for r in self.readings if r.disagrees]
        if any(r.claimed or (not r.is_entry and values[r.where].any()) for r in wrong):
            return None
        if not values[self._span].any():
            return Diagnosis("missing", "the gradient is missing: all of it is zero, or detached")
        return Diagnosis("missing", "the gradient is zero in entries where f does have a slope")

    def _factor(self) -> Diagnosis | None:
        # Each reading allows a range for measured / claimed; a common factor lies in all of them.
        low, high, telling = -math.inf, math.inf, []
        for r in self.readings:
            if not r.claimed:
                if r.disagrees:
                    return None
                continue
            ratio, reach = r.slope.value / r.claimed, r.slope.reach / abs(r.claimed)
            reach += abs(ratio) * r.tolerance / abs(r.claimed)
            low, high = max(low, ratio - reach), min(high, ratio + reach)
            if reach < min(abs(ratio), abs(ratio - 1)):
                telling.append((reach, ratio))
        if low > high or not telling:
            return None
        reach, ratio = min(telling)
        if 2 * reach > min(abs(ratio), abs(ratio - 1)):
            return Diagnosis(None, "the gradient is wrong, by little more than the noise")
        if low <= -1 <= high:
            return Diagnosis("sign", "the sign of the gradient is reversed", -1.0)
        simple = self._simple_fraction(low, high)
        factor = 1 / (float(simple) if simple else min(max(ratio, low), high))
        # Any one number is a multiple of any other: alone, only a round factor means anything.
        is_round = simple or (
            low <= 1 / float(f"{factor:.3g}") <= high and reach < abs(ratio) / 1e3
        )
        if len(telling) > 1 or self._widespread or is_round:
            return Diagnosis("scale", self._describe_factor(factor, simple), factor)
        return None

    def _simple_fraction(self, low: float, high: float) -> Fraction | None:
        middle = (low + high) / 2
        if not 1e-9 < abs(middle) < 1e9:
            return None
        whole = Fraction(round(middle)) if abs(middle) >= 1 else Fraction(1, round(1 / middle))
        candidates = whole, Fraction(middle).limit_denominator(4)
        # Some whole number lies in any range that is wide enough.
        narrow = (high - low) * max(1, middle**-2) < 0.2 or abs(whole) in self._dimensions(True)
        return next((c for c in candidates if narrow and low <= c <= high), None)

    def _dimensions(self, inverses: bool = False) -> set[Fraction]:
        problem = self._gauge.f.problem
        shapes = [argument.values.shape for argument in problem.arguments]
        sizes = {*problem.dimensions, *map(math.prod, shapes), *(n for s in shapes for n in s)}
        whole = {Fraction(n) for n in sizes if n > 1}
        return whole | {1 / n for n in whole} if inverses else whole

    def _describe_factor(self, factor: float, inverse: Fraction | None) -> str:
        digits = max(4, 3 - math.floor(math.log10(abs(factor - 1))))
        text = f"the gradient is {factor:.{digits}g} times the true one"
        if inverse and inverse.denominator == 1:
            text = f"the gradient is 1/{inverse} of the true one (a factor of {factor:.4g})"
        if inverse and 1 / inverse in self._dimensions():
            return f"{text}; {1 / inverse} is a dimension here, as with a forgotten mean"
        if inverse and inverse in self._dimensions():
            return f"{text}; {inverse} is a dimension here, as with a mean in place of a sum"
        return text

    def _transposed(self) -> Diagnosis | None:
        if self._gauge.f.problem.along or not self._is_clear():
            return None
        claim = self._gauge.claim.values[self._span].reshape(self._shape)
        for axes, candidate in _transposes(claim):
            flat = candidate.ravel()
            if all(self._fits(reading, flat) for reading in self.readings):
                return Diagnosis("transposed", f"the gradient is transposed: swap its axes {axes}")
        return None

    def _fits(self, reading: Reading, candidate: Floats) -> bool:
        claimed = float(candidate[reading.where - self._span.start] @ reading.weights)
        tolerance = self._gauge.claim.tolerance(reading.where, reading.weights, claimed)
        return abs(claimed - reading.slope.value) <= reading.slope.reach + tolerance

    def _is_clear(self) -> bool:
        return any(abs(r.error) > _CLEAR * r.allowed for r in self.readings)

    def _local(self) -> Diagnosis | None:
        if not self._wrong or not self._is_clear():
            return None
        if self._widespread and not self._survey.one_by_one:
            self._read_along_axes()
        return self._isolated() or self._slice() or self._constant()

    def _read_along_axes(self) -> None:
        known = {int(r.where[0]) for r in self.readings if r.is_entry}
        for anchor in map(self._index, self._wrong[:2]):
            for axis, length in enumerate(self._shape):
                for i in self._gauge.rng.permutation(length)[:_ALONG_AXIS]:
                    index = (*anchor[:axis], i, *anchor[axis + 1 :])
                    flat = self._span.start + int(np.ravel_multi_index(index, self._shape))
                    if flat not in known and self._gauge.f.movable[flat]:
                        known.add(flat)
                        self.readings.append(self._gauge.entry(flat))

    def _isolated(self) -> Diagnosis | None:
        flat = np.sort([r.where[0] for r in self._wrong])
        few = flat.size <= min(max(1, self._size // 10), _MAX_ISOLATED) and self._size > 2
        apart = flat.size == 1 or (np.diff(flat) > 1).all()
        rest = [r for r in self.readings if not r.disagrees]
        if not few or not apart or self._widespread or not self._would_show(rest):
            return None
        count = "one entry is" if flat.size == 1 else f"{flat.size} separate entries are"
        return Diagnosis("isolated", f"only {count} wrong")

    def _would_show(self, rest: list[Reading]) -> bool:
        """Whether errors like those found would have been seen in the entries that agree."""
        found = np.median([abs(r.error / r.weights[0]) for r in self._wrong])
        blind = sum(
            int((_CLEAR * (r.slope.bar + r.tolerance) > found * np.abs(r.weights)).sum())
            for r in rest
        )
        return bool(rest) and blind <= sum(r.where.size for r in rest) / 10

    def _slice(self) -> Diagnosis | None:
        if sum(length > 1 for length in self._shape) < 2 or len(self._wrong) < 2:
            return None
        wrong = np.array([self._index(r) for r in self._wrong])
        measured = np.array([self._index(r) for r in self.readings if r.is_entry])
        for axis, length in enumerate(self._shape):
            first, last = wrong[:, axis].min(), wrong[:, axis].max()
            inside = (measured[:, axis] >= first) & (measured[:, axis] <= last)
            if last - first + 1 > length * 2 / 3 or 2 * len(wrong) <= inside.sum():
                continue
            outside = np.ones(self._shape, bool)
            outside[(slice(None),) * axis + (slice(first, last + 1),)] = False
            if self._agrees_on(outside.ravel()):
                place = ":, " * axis + (str(first) if first == last else f"{first}:{last + 1}")
                return Diagnosis("axis", f"the error is confined to [{place}], on axis {axis}")
        return None

    def _agrees_on(self, chosen: NDArray[np.bool_]) -> bool:
        if not self._widespread:
            return self._would_show([r for r in self.readings if not r.disagrees])
        entries = self._span.start + np.flatnonzero(chosen & self._gauge.f.movable[self._span])
        reading = self._survey.probe(entries)
        worst = max(abs(r.error) for r in self.readings if not r.is_entry)
        return not reading.disagrees and _CLEAR * reading.allowed < worst

    def _constant(self) -> Diagnosis | None:
        for axis in range(len(self._shape)):
            lines = defaultdict(list)
            for r in self.readings:
                if r.is_entry:
                    index = self._index(r)
                    lines[index[:axis] + index[axis + 1 :]].append(r)
            long = [line for line in lines.values() if len(line) > 1]
            compared = sum(len(line) - 1 for line in long if all(r.disagrees for r in line))
            if compared >= 2 and all(map(_same_error, long)):
                text = f"the error is constant along axis {axis}, as when a sum or mean is left out"
                return Diagnosis("axis", text)
        return None


def _same_error(line: list[Reading]) -> bool:
    errors = np.array([r.error / r.weights[0] for r in line])
    bars = np.array([r.allowed / r.weights[0] for r in line])
    return bool((errors - bars).max() <= (errors + bars).min())


def _transposes(claim: Floats) -> Iterator[tuple[str, Floats]]:
    """Undo a swap of two axes, also where the result was then reshaped to fit."""
    for a, b in combinations(range(claim.ndim), 2):
        if min(claim.shape[a], claim.shape[b]) > 1:
            yield f"{a} and {b}", claim.reshape(claim.swapaxes(a, b).shape).swapaxes(a, b)
            yield f"{a} and {b}", claim.swapaxes(a, b)
    if claim.ndim > 2:
        yield "end to end", claim.reshape(claim.shape[::-1]).T
