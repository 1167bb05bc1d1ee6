"""How far f strays from a smooth curve: by rounding, by a solver's tolerance or by chance."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nnvitals.gradients.engine.precision import DOUBLE, SINGLE, norm
from nnvitals.gradients.engine.problem import Function
from nnvitals.numeric import Floats

# Uneven, so that they cannot keep time with the rounding; on one side, so that a tie is not noise.
_POINTS = np.array([1.0, 2, 4, 7, 8, 11, 13, 16, 17])
_OFF_PARABOLA = np.linalg.qr(np.vander(_POINTS, 3), mode="complete")[0][:, 3:].T
# Relative spacings, as powers of two. Parts of f may be coarser than its type suggests.
_FINEST = {DOUBLE.eps: -44, SINGLE.eps: -21}
_COARSER = (-24, -19, -14, -9)
_WHILE_FLAT = range(-4, 60, 5)
_PLATEAU = 4


@dataclass(frozen=True)
class Noise:
    sigma: float  # standard deviation of one evaluation
    random: bool  # f gives different values at the same point
    stepped: bool  # f is flat at x, and changes in jumps too large to be rounding


@dataclass(frozen=True)
class _Sample:
    sigma: float
    spread: float


def measure_noise(f: Function, claimed: float, rng: np.random.Generator) -> Noise:
    """`claimed` is the change that the gradient predicts when x moves by its own size."""
    repeats = np.array([f.change(slice(0), np.empty(0)) for _ in range(2)])
    rounding = 0.3 * f.problem.value_precision.eps * f.problem.magnitude
    eps = max(argument.precision for argument in f.problem.arguments).eps
    finest = _FINEST.get(eps, round(math.log2(eps)))
    levels = [finest, *(level for level in _COARSER if level >= finest + 4)]

    found = [_sample(f, level, rng) for level in levels]
    flat_at_first = found[0] is None
    samples = [sample for sample in found if sample]
    if not samples and claimed:  # x may be tiny, or f may be rounded coarsely
        further = (_sample(f, level, rng) for level in _WHILE_FLAT if level > levels[-1])
        samples = [sample] if (sample := next(filter(None, further), None)) else []

    sigma = _plateau(samples) if samples else 0.0
    random = bool(repeats.any())
    stepped = flat_at_first and sigma > max(claimed / 1024, f.problem.magnitude / 2**15)
    if stepped and sigma <= 16 * rounding:
        stepped = False
    if stepped and not claimed:  # a staircase does have zero slope
        sigma, stepped = 0.0, False
    return Noise(max(sigma, rounding, norm(np.nan_to_num(repeats)) / 2), random, stepped)


def _plateau(samples: list[_Sample]) -> float:
    """Noise is the same at every spacing, while curvature and kinks grow with it."""
    # Scatter that a wider spacing does not have came from crossing a kink or a jump.
    samples = [
        sample
        for i, sample in enumerate(samples)
        if all(sample.sigma <= 16 * wider.sigma for wider in samples[i + 1 :])
    ]
    sigma = samples[0].sigma
    for fine, coarse in pairwise(samples):
        low, high = sorted((fine.sigma, coarse.sigma))
        # A fast oscillation has a plateau too, but one as high as its whole range.
        if high <= _PLATEAU * low and high <= max(coarse.spread / 100, _PLATEAU * sigma):
            sigma = max(sigma, high)
    return sigma


def _sample(f: Function, level: int, rng: np.random.Generator) -> _Sample | None:
    """Scatter about a parabola along one line, or None where f is flat or undefined."""
    reach = 2.0**level * np.where(f.size > 0, f.size, f.usual) * rng.uniform(0.5, 1, f.x.size)
    # Whole ulps towards zero are exact, so moving x adds no noise of its own.
    reach = np.where(f.ulp > 0, np.ceil(reach / f.ulp) * f.ulp, reach)
    step: Floats = np.where(f.x > 0, -reach, reach) * f.movable
    for direction in (step, -step):
        values = [f.change(slice(None), direction * _POINTS[-1])]
        if values[0] == 0:
            return None
        if math.isnan(values[0]):
            continue
        values[:0] = [f.change(slice(None), direction * point) for point in _POINTS[:-1]]
        if np.isnan(values).any() or len({0.0, *values}) < len(_POINTS) - 2:
            return None
        scatter = norm(_OFF_PARABOLA @ values) / math.sqrt(len(_OFF_PARABOLA))
        return _Sample(scatter, max(values) - min(values))
    return None
