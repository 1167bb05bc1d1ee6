"""Power laws that bend downwards: the truncated power law and the lognormal.

In u = ln(x / xmin) a power law has the density exp(-rate u). Both others are
exp(-rate u - bend g(u)), with g = e^u and g = u². Their likelihood is concave in (rate, bend), so
Newton's method finds its maximum, and bend = 0 gives the power law back.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nnvitals.numeric import Floats

_NODES = 1025
_SIMPSON = np.r_[1, np.tile([4, 2], _NODES // 2)[:-1], 1] / 3
_REACH = 40  # means; a log-concave density has less than 1e-16 of its mass beyond that
_STEPS, _HALVINGS = 200, 60


@dataclass(frozen=True)
class BentLaw:
    rate: float
    bend: float
    log_density: Floats  # at each u that was fitted
    cdf: Floats


def fit_bent(u: Floats, g: Callable[[Floats], Floats], least_rate: float = -np.inf) -> BentLaw:
    """Fit ascending u >= 0. g must be convex, and finite up to any u."""
    statistics = np.stack([u, g(u)])
    means = statistics.mean(axis=1)
    # The nodes crowd towards 0, where the mass is, even if an outlier stretches their range.
    steps = np.linspace(0, 1, _NODES)
    end = max(_REACH * means[0], 2 * u[-1])
    nodes, weights = end * steps**2, _SIMPSON * 2 * end * steps / (_NODES - 1)
    features = np.stack([nodes, g(nodes)]) / means[:, None]  # so the sample's means are 1
    family = _Family(features[:, 1:], weights[1:])

    if family.masses(np.array([1.0, 0.0]))[0] @ family.features[1] <= 1:
        rate = 1 / float(means[0])  # the sample is at least as heavy as a power law
        return BentLaw(rate, 0, np.log(rate) - rate * u, -np.expm1(-rate * u))
    best = family.maximise(np.array([0.5, 0.5]), free=slice(None))
    if best[0] < least_rate * means[0]:
        best = family.maximise(np.array([least_rate * means[0], 1]), free=slice(1, None))

    rate, bend = best / means
    log_total = family.masses(best)[1]
    density = np.exp(-best @ features - log_total)
    cdf = np.cumsum(np.diff(nodes) * (density[1:] + density[:-1]) / 2)
    log_density = -rate * u - bend * statistics[1] - log_total
    return BentLaw(float(rate), float(bend), log_density, np.interp(u, nodes, np.r_[0, cdf]))


@dataclass(frozen=True)
class _Family:
    features: Floats
    weights: Floats

    def masses(self, parameters: Floats) -> tuple[Floats, float]:
        """The probability at each node, and the log of the normalising constant."""
        exponents = -parameters @ self.features
        with np.errstate(under="ignore"):
            masses = self.weights * np.exp(exponents - exponents.max())
        return masses / masses.sum(), float(np.log(masses.sum()) + exponents.max())

    def maximise(self, parameters: Floats, free: slice) -> Floats:
        masses, log_total = self.masses(parameters)
        for _ in range(_STEPS):
            expected = self.features[free] @ masses
            spread = (self.features[free] - expected[:, None]) * np.sqrt(masses)
            step = np.zeros(2)
            step[free] = np.linalg.lstsq(spread @ spread.T, expected - 1, rcond=None)[0]
            if step[free] @ (expected - 1) < 1e-14:
                break
            for _ in range(_HALVINGS):
                trial = parameters + step
                new_masses, new_total = self.masses(trial)
                if trial[1] > 0 and new_total + step.sum() < log_total:
                    break
                step /= 2
            else:
                break
            parameters, masses, log_total = trial, new_masses, new_total
        return parameters
