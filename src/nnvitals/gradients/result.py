"""What a check of a gradient found, and how it prints."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from nnvitals.numeric import format_index
from nnvitals.terminal import plain

Verdict = Literal["pass", "fail", "inconclusive"]
Cause = Literal["sign", "scale", "transposed", "axis", "missing", "isolated", "non-finite", "shape"]

_SHOWN = 3


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    """One wrong entry. The true derivative is within `error_bar` of `measured`."""

    argument: str
    index: tuple[int, ...]
    claimed: float
    measured: float | None  # None where f has no slope that can be measured
    error_bar: float | None

    def __str__(self) -> str:
        place = self.argument + (format_index(self.index) if self.index else "")
        if self.measured is None:
            return f"{place}: claimed {self.claimed:.7g}"
        return (
            f"{place}: claimed {self.claimed:.7g}, "
            f"measured {self.measured:.7g} +/- {self.error_bar:.2g}"
        )


class Sample(NamedTuple):
    """One slope that was read: of an entry, or along a probe of many, where `entry` is None."""

    entry: tuple[int, ...] | None
    claimed: float
    measured: float
    error_bar: float
    wrong: bool


@dataclass(frozen=True, kw_only=True)
class ArgumentCheck:
    """The verdict on one array. docs/gradients.md defines the fields."""

    name: str
    verdict: Verdict
    finding: str
    cause: Cause | None = None
    factor: float | None = None
    detection_limit: float | None = None
    scale_limit: float | None = None
    mismatches: tuple[Mismatch, ...] = ()
    shape: tuple[int, ...] = ()
    entries_read: int = 0  # on their own, not as part of a probe
    samples: tuple[Sample, ...] = field(default=(), repr=False)  # at most 1,024, for pictures


@dataclass(frozen=True, kw_only=True, repr=False)
class GradientCheck:
    """The verdict on a whole gradient. It is true only for a pass."""

    verdict: Verdict
    cause: Cause | None
    factor: float | None
    detection_limit: float | None
    scale_limit: float | None
    mismatches: tuple[Mismatch, ...]
    arguments: tuple[ArgumentCheck, ...]
    evaluations: int
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __getitem__(self, name: str) -> ArgumentCheck:
        by_name = {argument.name: argument for argument in self.arguments}
        if name not in by_name:
            raise KeyError(f"no array is named {name!r}. The names are: {', '.join(by_name)}")
        return by_name[name]

    def __repr__(self) -> str:
        return "\n".join(map(plain, [*self._findings(), *self.notes]))

    def _findings(self) -> list[str]:
        cost = f"{self.evaluations:,} evaluation{'s' * (self.evaluations != 1)}"
        chosen = [argument for argument in self.arguments if argument.verdict == self.verdict]
        total = len(self.arguments)
        count = f"{len(chosen)} of {total} arrays, " if total > 1 else ""
        lines = [f"{self.verdict}{f': {self.cause}' if self.cause else ''} ({count}{cost})"]
        if self:
            weakest = max(chosen, key=lambda argument: argument.detection_limit or 0)
            label = f"{weakest.name}, the least sure" if total > 1 else weakest.name
            return [*lines, f"{label}: {weakest.finding}."]
        if total > 1 and len(chosen) == total and len({a.finding for a in chosen}) == 1:
            return [
                *lines,
                f"every array: {chosen[0].finding}.",
                *(f"  {m}" for m in self.mismatches[:1]),
            ]
        for argument in chosen[:_SHOWN]:
            lines.append(f"{argument.name}: {argument.finding}.")
            lines += [f"  {m}" for m in argument.mismatches[: _SHOWN if len(chosen) == 1 else 1]]
        if len(chosen) > _SHOWN:
            lines.append(f"{len(chosen) - _SHOWN} more are listed in the result's .arguments.")
        return lines


def combine(
    arguments: Sequence[ArgumentCheck], evaluations: int, notes: Sequence[str] = ()
) -> GradientCheck:
    """Give the worst verdict, with a cause only if every wrong argument has the same one."""
    verdicts = {argument.verdict for argument in arguments}
    order: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
    verdict = next(verdict for verdict in order if verdict in verdicts)
    failed = [argument for argument in arguments if argument.verdict == "fail"]
    causes = {argument.cause for argument in failed}
    cause = causes.pop() if len(causes) == 1 else None
    factors = [argument.factor for argument in failed if cause and argument.factor]
    alike = factors and max(factors) - min(factors) <= abs(factors[0] - 1) / 4

    def weakest(limits: list[float | None]) -> float | None:
        return max(filter(None, limits), default=None) if verdict == "pass" else None

    return GradientCheck(
        verdict=verdict,
        cause=cause,
        factor=sorted(factors)[len(factors) // 2] if alike else None,
        detection_limit=weakest([argument.detection_limit for argument in arguments]),
        scale_limit=weakest([argument.scale_limit for argument in arguments]),
        mismatches=tuple(mismatch for argument in failed for mismatch in argument.mismatches),
        arguments=tuple(arguments),
        evaluations=evaluations,
        notes=tuple(dict.fromkeys(notes)),
    )


def not_finite_at_x() -> GradientCheck:
    finding = "f gives NaN or infinity at this point, so it has no slope. Choose one in its domain"
    return combine([ArgumentCheck(name="f", verdict="inconclusive", finding=finding)], 1)
