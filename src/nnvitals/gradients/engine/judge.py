"""From readings to a verdict on each argument."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nnvitals.gradients.engine.diagnosis import Evidence
from nnvitals.gradients.engine.gauge import Gauge, Reading
from nnvitals.gradients.engine.limits import Limits, find_limits, zero_limits
from nnvitals.gradients.engine.precision import SINGLE
from nnvitals.gradients.engine.problem import Indices, Problem
from nnvitals.gradients.engine.survey import Progress, Survey
from nnvitals.gradients.result import ArgumentCheck, GradientCheck, Mismatch, Sample, combine
from nnvitals.numeric import format_index

SMALL_INPUT = 1024  # entries in all, up to which each is checked on its own
_SMALL_ARGUMENT = 16
_SHARP, _PASSABLE = 0.003, 0.1  # limits on the blur: for no second look, and for a pass
_MAX_RANDOMNESS = 1e-3
_MAX_NON_FINITE = 5
_MAX_SAMPLES = 1024

_RANDOM = (
    "f is random: it gave different values at the same point. "
    "Is dropout left on? Switch it off, or fix the seed inside f"
)
_UNSTEADY = (
    "the gradient changes wholly between calls at almost the same point. Either f is constant, "
    "as the sum of a softmax or a layer norm is: weight its terms. Or the gradient is random, "
    "or adds to a buffer that is never cleared"
)
_TIED = (
    "x has so many ties or kinks that probes cannot see through them. "
    "Add a little noise to x, or use exhaustive=True"
)
_STEPPED = (
    "f is flat near x and then changes in jumps, so it is quantised or coarsely rounded. "
    "Check it without the rounding, in float64, or at another point"
)


@dataclass(frozen=True)
class Settings:
    rng: np.random.Generator
    exhaustive: bool
    progress: Progress


def judge(problem: Problem, settings: Settings) -> GradientCheck:
    with np.errstate(all="ignore"):  # steps may leave the domain of f
        gauge = Gauge(problem, settings.rng)
        checks = _Judge(gauge, settings).all_arguments()
    notes = []
    if gauge.noise.random and not any(check.finding == _RANDOM for check in checks):
        notes.append(
            f"f is slightly random (noise {gauge.noise.sigma:.1g}); the error bars allow for it."
        )
    return combine(checks, gauge.f.evaluations, notes)


class _Judge:
    def __init__(self, gauge: Gauge, settings: Settings) -> None:
        self._gauge, self._f, self._settings = gauge, gauge.f, settings
        self._one_by_one = settings.exhaustive or gauge.f.x.size <= SMALL_INPUT

    def all_arguments(self) -> list[ArgumentCheck]:
        positions = range(len(self._f.spans))
        checks = {i: check for i in positions if (check := self._unmeasurable(i))}
        remaining = [i for i in positions if i not in checks]
        # Probing all arguments at once keeps a model of many tensors as cheap as one array.
        if len(remaining) > 1 and not self._one_by_one:
            entries = np.concatenate([self._entries(i) for i in remaining])
            pooled = Survey(self._gauge, entries, False, self._settings.progress)
            checks |= {i: check for i in remaining if (check := self._from_pooled(i, pooled))}
        remaining = [i for i in positions if i not in checks]
        for i in self._settings.progress(remaining) if len(remaining) > 1 else remaining:
            checks[i] = self._alone(i)
        return [checks[i] for i in positions]

    def _entries(self, position: int) -> Indices:
        span = self._f.spans[position]
        return span.start + np.flatnonzero(self._f.movable[span])

    def _name(self, position: int) -> str:
        return self._f.problem.arguments[position].name

    def _unmeasurable(self, position: int) -> ArgumentCheck | None:
        gauge, noise = self._gauge, self._gauge.noise
        check = partial(ArgumentCheck, name=self._name(position))
        entries = self._entries(position)
        if not self._f.problem.arguments[position].values.size:
            return check(verdict="pass", finding="it is empty")
        if not entries.size:
            return check(verdict="inconclusive", finding="it has no finite entry to vary")
        if (bad := entries[~np.isfinite(gauge.claim.given[entries])]).size:
            return self._non_finite(position, bad)
        rounding = 100 * self._f.eps * self._f.problem.magnitude
        if noise.random and noise.sigma > max(_MAX_RANDOMNESS * gauge.predicted, rounding):
            return check(verdict="inconclusive", finding=_RANDOM)
        finding = _UNSTEADY if gauge.claim.is_rounding[position] else _STEPPED
        return check(verdict="inconclusive", finding=finding) if noise.stepped else None

    def _non_finite(self, position: int, bad: Indices) -> ArgumentCheck:
        given = self._gauge.claim.given
        readings = [self._gauge.entry(index) for index in bad[:_MAX_NON_FINITE].tolist()]
        steep = [not r.slope.bar <= max(abs(r.slope.value), r.tolerance) / 2 for r in readings]
        check = partial(ArgumentCheck, name=self._name(position))
        if np.isinf(given[bad]).all() and all(steep):
            place = self._place(position, int(bad[0]))
            text = f"the gradient is infinite at {place}, and f may be that steep. Move x off it"
            return check(verdict="inconclusive", finding=text)
        failed = check(
            verdict="fail",
            cause="non-finite",
            finding=f"the gradient is NaN or infinite in {bad.size:,} of its entries",
            mismatches=tuple(self._mismatch(position, reading) for reading in readings),
        )
        return self._with_samples(position, failed, readings)

    def _from_pooled(self, position: int, pooled: Survey) -> ArgumentCheck | None:
        """Settle an argument from shared probes, unless it needs a look of its own."""
        span = self._f.spans[position]
        cover = [r for r in pooled.cover if ((r.where >= span.start) & (r.where < span.stop)).any()]
        wrong = [reading for reading in cover if reading.disagrees]
        if any(not reading.is_entry for reading in wrong):
            return None
        if wrong:
            if span.stop - span.start <= SMALL_INPUT:
                return None
            failed = self._fail(position, Evidence(pooled, position, cover))
            return self._with_samples(position, failed, cover)
        limits = find_limits(self._gauge, span, cover, [])
        return (
            self._with_samples(position, self._pass(position, limits, False), cover)
            if limits.blur <= _SHARP and limits.factor < 1
            else None
        )

    def _alone(self, position: int) -> ArgumentCheck:
        entries = self._entries(position)
        one_by_one = self._one_by_one or entries.size <= _SMALL_ARGUMENT
        survey = Survey(self._gauge, entries, one_by_one, self._settings.progress)
        check = self._from_survey(position, survey)
        return self._with_samples(position, check, survey.cover if one_by_one else survey.readings)

    def _from_survey(self, position: int, survey: Survey) -> ArgumentCheck:
        gauge, span = self._gauge, self._f.spans[position]
        located = any(reading.disagrees and reading.is_entry for reading in survey.cover)
        limits = find_limits(gauge, span, survey.cover, survey.others)
        unsure = limits.blur > _SHARP or (survey.suspects and not located)
        aligned = survey.read_aligned() if unsure else None
        survey.others += filter(None, [aligned])
        if located or (aligned and aligned.disagrees) or self._replicated(survey):
            return self._fail(position, Evidence(survey, position, survey.readings))

        survey.excuse_suspects()
        limits = find_limits(gauge, span, survey.cover, survey.others)
        if limits.blur > _SHARP or gauge.claim.is_rounding[position]:
            zero = zero_limits(gauge, position, survey.cover)
            if zero and zero.blur <= _SHARP:
                return self._pass_zero(position, zero)
        if limits.blur <= _PASSABLE and limits.factor < 1:
            return self._pass(position, limits, survey.one_by_one)
        finding = self._obstacle(position, limits, survey)
        return ArgumentCheck(name=self._name(position), verdict="inconclusive", finding=finding)

    @staticmethod
    def _replicated(survey: Survey) -> bool:
        clearest = sorted(survey.suspects, key=lambda r: r.allowed / abs(r.error))
        return any(survey.replicates(suspect) for suspect in clearest[:2])

    def _pass(self, position: int, limits: Limits, one_by_one: bool) -> ArgumentCheck:
        text = f"an error of {_percent(limits.entry)} in any one entry would have shown"
        if limits.factor < limits.entry / 2:
            text += f", or of {_percent(limits.factor)} in all alike"
        text += _kinks(limits)
        if not one_by_one and limits.entry > 0.05:
            text += "; exhaustive=True looks at each entry"
        return ArgumentCheck(
            name=self._name(position),
            verdict="pass",
            finding=text,
            detection_limit=limits.entry,
            scale_limit=limits.factor,
        )

    def _pass_zero(self, position: int, limits: Limits) -> ArgumentCheck:
        return ArgumentCheck(
            name=self._name(position),
            verdict="pass",
            finding=(
                f"the gradient is zero here, and an error of {limits.absolute:.2g} in any one "
                f"entry would have shown; a wrong factor could not{_kinks(limits)}"
            ),
            detection_limit=limits.entry,
        )

    def _obstacle(self, position: int, limits: Limits, survey: Survey) -> str:
        place = self._place(position, limits.worst)
        if self._gauge.noise.random:
            return _RANDOM
        if math.isinf(limits.absolute):
            return f"f is undefined on both sides of {place}. Move x inside the domain of f"
        if self._gauge.claim.is_rounding[position] and self._gauge.claim.values.any():
            return _UNSTEADY
        worst = next(r for r in survey.cover if limits.worst in r.where)
        if worst.slope.kink > worst.slope.bar:
            return _TIED
        noise = 6 * self._gauge.noise.sigma / 2.0**worst.slope.level
        if worst.slope.bar > 100 * noise and worst.slope.level <= self._gauge.ordinary:
            return f"f jumps or turns too fast at {place} for a slope to be read. Try another point"
        remedy = "Use float64, remove any large constant from f, or try a point with more slope"
        if self._gauge.claim.precision > SINGLE >= self._f.problem.value_precision:
            remedy = "The gradient's own rounding counts too: try it in float32"
        elif self._f.eps > SINGLE.eps:
            remedy = "Use float32 or float64, or give verify_backward a more precise reference="
        size = f"{_percent(limits.blur)} of" if limits.blur < 1 else "larger than"
        return f"rounding leaves error bars {size} the gradient. {remedy}"

    def _fail(self, position: int, evidence: Evidence) -> ArgumentCheck:
        diagnosis = evidence.diagnose()
        wrong = [r for r in evidence.readings if r.disagrees and r.is_entry]
        wrong.sort(key=lambda reading: reading.allowed / abs(reading.error))
        note = "" if wrong else "; no single entry is wrong by more than its own error bar"
        if len(wrong) > 2 and not diagnosis.cause and all(r.slope.kink for r in wrong):
            note = "; all are at ties, where a sort may be right even so: add a little noise to x"
        return ArgumentCheck(
            name=self._name(position),
            verdict="fail",
            finding=diagnosis.text + note,
            cause=diagnosis.cause,
            factor=diagnosis.factor,
            mismatches=tuple(self._mismatch(position, reading) for reading in wrong),
        )

    def _with_samples(
        self, position: int, check: ArgumentCheck, readings: list[Reading]
    ) -> ArgumentCheck:
        samples = []
        for r in readings[:: math.ceil(len(readings) / _MAX_SAMPLES) or 1]:
            entry = self._index(position, int(r.where[0])) if r.is_entry else None
            unit = float(r.weights[0]) * math.sqrt(r.where.size)  # about the direction's length
            values = r.claimed / unit, r.slope.value / unit, r.slope.reach / abs(unit)
            samples.append(Sample(entry, *values, wrong=bool(r.disagrees)))
        return replace(
            check,
            shape=self._f.problem.arguments[position].values.shape,
            entries_read=sum(reading.is_entry for reading in readings),
            samples=tuple(samples),
        )

    def _index(self, position: int, flat: int) -> tuple[int, ...]:
        shape = self._f.problem.arguments[position].values.shape
        return tuple(map(int, np.unravel_index(flat - self._f.spans[position].start, shape)))

    def _place(self, position: int, flat: int) -> str:
        index = self._index(position, flat)
        return self._name(position) + (format_index(index) if index else "")

    def _mismatch(self, position: int, reading: Reading) -> Mismatch:
        flat, unit = int(reading.where[0]), float(reading.weights[0])
        given, measured = float(self._gauge.claim.given[flat]), math.isfinite(reading.slope.bar)
        return Mismatch(
            argument=self._name(position),
            index=self._index(position, flat),
            claimed=reading.claimed / unit if math.isfinite(given) else given,
            measured=reading.slope.value / unit if measured else None,
            error_bar=reading.slope.reach / unit if measured else None,
        )


def _kinks(limits: Limits) -> str:
    count = f"{limits.kinks:,} entries lie" if limits.kinks > 1 else "One entry lies"
    return f". {count} on a kink, where any slope between the sides passes" * bool(limits.kinks)


def _percent(share: float) -> str:
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"
