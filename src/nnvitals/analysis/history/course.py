"""One layer over the steps, and the steps at which something happened to it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nnvitals.analysis.history.reading import Reading
from nnvitals.analysis.margin import alpha_margin
from nnvitals.spectra.verdict import LOWER

# Any course looks level over a short enough stretch.
_LEAST_READINGS, _LEAST_SHARE = 3, 0.25
_STABLE_RANK_RATIO = 1.1


@dataclass(frozen=True, kw_only=True)
class Course:
    """A layer's readings in step order, and its events, defined in docs/track.md.

    An event is None if it has not happened. At the first step, it may have happened earlier.
    """

    name: str
    role: str
    left_noise: int | None
    settled: int | None
    below_two: int | None
    readings: tuple[Reading, ...]


def course_of(readings: Sequence[Reading]) -> Course:
    # A step without an alpha is no evidence either way, unless it is the last.
    fitted = [one for one in readings if one.alpha] if readings[-1].alpha else []
    learned = _final_stretch(fitted, lambda one: one.verdict != "random-like")
    below = _final_stretch(learned, lambda one: (one.alpha or math.inf) < LOWER)
    clearly_below = [one for one in readings if one.verdict == "over-trained"]
    return Course(
        name=readings[-1].name,
        role=readings[-1].role,
        left_noise=learned[0].step if learned else None,
        settled=_settled(learned, readings[0].step),
        below_two=min((one.step for one in (*below, *clearly_below)), default=None),
        readings=tuple(readings),
    )


def _settled(learned: Sequence[Reading], first_step: int) -> int | None:
    level = _final_stretch(learned, lambda one: _alike(one, learned[-1]))
    if len(level) < _LEAST_READINGS:
        return None
    start, end = level[0].step, level[-1].step
    return start if end - start >= _LEAST_SHARE * (end - first_step) else None


def _alike(a: Reading, b: Reading) -> bool:
    """Alpha's interval is wide enough to hide a slow drift, which the stable rank does not."""
    if not (a.alpha and b.alpha and a.stable_rank and b.stable_rank):
        return False
    ratio = max(a.stable_rank / b.stable_rank, b.stable_rank / a.stable_rank)
    return abs(a.alpha - b.alpha) <= alpha_margin(a, b) and ratio <= _STABLE_RANK_RATIO


def _final_stretch(
    readings: Sequence[Reading], holds: Callable[[Reading], bool]
) -> Sequence[Reading]:
    start = len(readings)
    while start and holds(readings[start - 1]):
        start -= 1
    return readings[start:]
