"""The slope of f along one direction, with an error bar, from a ladder of steps.

Steps are powers of two, so that x + step is exact and neighbouring rungs share evaluations.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

_SIGMAS = 6
_MAX_RUNGS = 24
_MAX_LEVEL = 48
_BLATANT = 64


@dataclass(frozen=True)
class Slope:
    """The derivative lies within `bar` of `value`, or at a kink within `bar + kink`."""

    value: float
    bar: float
    kink: float  # half the gap between the one-sided slopes
    level: int  # the step was 2**level

    @property
    def reach(self) -> float:
        return self.bar + self.kink


@dataclass(frozen=True)
class _Rung:
    """What the steps h and 2h show."""

    value: float
    noise: float
    odd: float  # how much the estimate changes with the step
    kink: float

    @property
    def rough(self) -> float:
        return self.odd + self.kink


@dataclass(frozen=True, kw_only=True)
class Line:
    change: Callable[[float], float]  # f(x + t d) - f(x)
    sigma: float
    eps: float
    goal: float  # a bar of this many tolerances is precise enough
    ulp: float  # the step that moves x by one unit in the last place
    finest: int  # the lowest level
    cautious: int  # a level that is small beside the entries themselves
    ordinary: int  # a level that is small beside their units


class Ladder:
    def __init__(self, line: Line, claimed: float, tolerance: float) -> None:
        self._line, self._claimed, self._tolerance = line, claimed, tolerance
        self._goal = line.goal * tolerance
        self._change = cache(line.change)
        self._rungs: dict[int, _Rung] = {}

    def measure(self, start: int | None = None, patience: int = _MAX_RUNGS) -> Slope:
        """Measure the slope. `patience` limits the rungs spent on sharpening an agreement."""
        line = self._line
        wanted = self._level_for(self._goal)
        # Agreement needs no estimate of curvature: two evaluations are often enough.
        for ceiling in (line.cautious, line.ordinary) if start is None else ():
            level = max(min(wanted, ceiling), line.finest)
            value, noise = self.central(level), self._noise(level, self._claimed)
            if not abs(value - self._claimed) <= noise + self._tolerance:
                break
            if level >= wanted:
                return Slope(value, noise, 0, level)
        self._add(level if start is None else max(start, line.finest))
        if start is None or not self._agrees(self._best()):
            self._descend()
            self._refine(patience)
        best = self._best()
        return best if self._agrees(best) else self._confirm()

    def central(self, level: int) -> float:
        step = 2.0**level
        return (self._change(step) - self._change(-step)) / (2 * step)

    def extrapolated(self, level: int) -> float:
        return (4 * self.central(level) - self.central(level + 1)) / 3

    def _agrees(self, slope: Slope) -> bool:
        return not abs(slope.value - self._claimed) > slope.reach + self._tolerance

    def _level_for(self, bar: float) -> int:
        """The level at which noise alone would leave this bar."""
        noise = _SIGMAS * self._line.sigma + self._line.ulp * abs(self._claimed)
        ratio = noise / bar if bar else math.inf
        return math.ceil(math.log2(min(max(ratio, 2.0**-900), 2.0**_MAX_LEVEL)))

    def _noise(self, level: int, slope: float) -> float:
        line, step = self._line, 2.0**level
        largest = max((abs(c) for t in (step, -step) if (c := self._change(t)) == c), default=0)
        return (_SIGMAS * line.sigma + 4 * line.eps * largest + line.ulp * abs(slope)) / step

    def _add(self, level: int) -> None:
        if level in self._rungs:
            return
        step = 2.0**level

        def secant(t: float) -> float:
            return self._change(t) / t

        # Each side's slope, extrapolated to a step of zero.
        right, left = (2 * secant(t) - secant(2 * t) for t in (step, -step))
        if not math.isnan(right + left):
            value = self.extrapolated(level)
            odd = abs(self.central(level) - self.central(level + 1))
            rung = _Rung(value, self._noise(level, value), odd, abs(right - left) / 2)
        else:  # at the edge of the domain
            value, t = (left, -step) if math.isnan(right) else (right, step)
            odd = 2 * abs(value - (2 * secant(2 * t) - secant(4 * t)))
            rung = _Rung(value, 3 * self._noise(level, value), odd, 0)
        usable = math.isfinite(rung.value + rung.noise + rung.rough)
        self._rungs[level] = rung if usable else _Rung(math.nan, 0, math.inf, 0)

    def _calm(self, rung: _Rung) -> float:
        """The roughness below which a smaller step would gain nothing."""
        share = self._goal / abs(self._claimed) if self._claimed else 0
        return max(rung.noise, self._goal, min(share, 1e-3) * abs(rung.value))

    def _at_tie(self) -> bool:
        """Whether the gap between the sides stays the same as the step shrinks."""
        clear = [(k, r) for k, r in sorted(self._rungs.items()) if r.rough > self._calm(r)]
        if len(clear) < 2 or clear[0][1].odd > self._calm(clear[0][1]):
            return False
        level, gap = clear[0][0], clear[0][1].kink
        same = {k for k, r in self._rungs.items() if abs(r.kink - gap) < gap / 4 + r.noise}
        return max(same) >= level + 3 and all(k in same for k in self._rungs if k < level)

    def _descend(self) -> None:
        """Shrink the step until curvature, kinks and the edge of the domain are out of reach."""
        leap = 3
        while (level := min(self._rungs)) > self._line.finest and len(self._rungs) < _MAX_RUNGS:
            rung = self._rungs[level]
            if rung.rough <= self._calm(rung) or self._at_tie():
                return
            nearly = rung.rough < 8 * self._calm(rung) and rung.kink < 2 * rung.noise + rung.odd
            self._add(max(level - (1 if nearly else leap), self._line.finest))
            leap = min(leap + 1, 8)

    def _refine(self, patience: int) -> None:
        """Grow the step while noise dominates, and close in on the best one."""
        while len(self._rungs) < _MAX_RUNGS:
            best = self._best()
            spent = len(self._rungs) >= patience and self._agrees(best)
            if best.bar <= self._goal or spent or math.isinf(best.bar):
                return
            rung, level = self._rungs[best.level], best.level
            above = min((k for k in self._rungs if k > level), default=None)
            below = max((k for k in self._rungs if k < level), default=None)
            if rung.odd + (0 if best.kink else rung.kink) > rung.noise:
                following = level if below is None else (below + level + 1) // 2
            elif above is None:
                following = min(level + self._stride(level), _MAX_LEVEL)
            else:
                following = (level + above) // 2
            if following in self._rungs:
                return
            self._add(following)

    def _stride(self, level: int) -> int:
        step, rung = 2.0**level, self._rungs[level]
        bend = abs(self._change(2 * step) + self._change(-2 * step)) / step
        needed = max(1, self._level_for(self._goal) - level)
        return min(needed, 8 if bend == 0 else 4 if not 1e-2 * bend > rung.noise else 2)

    def _confirm(self) -> Slope:
        """Accuse the claim only if neighbouring and smaller steps bear the measurement out."""
        while not self._agrees(best := self._best()):
            error, finest = abs(best.value - self._claimed), self._line.finest
            lowest = min(max(self._level_for(error / 3), finest), best.level)
            needed = {lowest}
            if error < _BLATANT * best.reach:
                needed.update(range(max(best.level - 2, finest), best.level + 2))
            missing = needed - self._rungs.keys()
            if not missing or len(self._rungs) > 2 * _MAX_RUNGS:
                return self._from_afar() or best
            for level in missing:
                self._add(level)
        return best

    def _from_afar(self) -> Slope | None:
        """A part of f that is rounded more coarsely than the rest is flat under small steps."""
        level = self._line.ordinary
        if not abs(self.central(level) - self._claimed) < abs(self._claimed) / 100:
            return None
        self._add(level)
        rung = self._rungs[level]
        slope = Slope(rung.value, rung.noise + 2 * rung.rough, 0, level)
        close = slope.bar < abs(self._best().value - self._claimed) / 16
        return slope if close and self._agrees(slope) else None

    def _best(self) -> Slope:
        """The tightest estimate that no smaller step contradicts."""
        tie = self._at_tie()
        best = Slope(math.nan, math.inf, 0, min(self._rungs))
        low, high, seen = -math.inf, math.inf, 0.0
        for level, rung in sorted(self._rungs.items()):
            if math.isnan(rung.value):
                continue
            # Roughness can vanish by chance at one step, so what other steps saw counts too.
            rough, above = rung.odd if tie else rung.rough, self._rungs.get(level + 1)
            if above and not math.isnan(above.value):
                rough = max(rough, min(self._excess(above, tie) / 4, rung.noise))
            bar = rung.noise + 2 * max(rough, seen)
            slope = Slope(rung.value, bar, rung.kink if tie else 0, level)
            low, high = max(low, slope.value - slope.reach), min(high, slope.value + slope.reach)
            if low > high + self._tolerance:
                break
            seen = max(seen, self._excess(rung, tie))
            best = min(best, slope, key=lambda candidate: candidate.reach)
        return best

    @staticmethod
    def _excess(rung: _Rung, tie: bool) -> float:
        return max(0, (rung.odd if tie else rung.rough) - 1.5 * rung.noise)
