"""The records that fits return."""

from dataclasses import dataclass
from typing import NamedTuple


class Goodness(NamedTuple):
    power_law_p: float  # how often a true power law fits as badly: a small p rules one out
    exponential_ratio: float  # log-likelihood ratio; above 0 favours the power law
    exponential_p: float  # how often chance would take the ratio as far from 0
    lognormal_ratio: float
    lognormal_p: float
    conclusion: str


@dataclass(frozen=True, kw_only=True)
class PowerLawFit:
    """A density proportional to x^-alpha, fitted to the `tail_size` values from xmin to xmax."""

    method: str
    alpha: float
    xmin: float
    xmax: float
    tail_size: int
    D: float | None = None  # Kolmogorov-Smirnov distance between the tail and the law
    sigma: float | None = None  # standard error of alpha, had xmin been known
    intercept: float | None = None  # "loglog": log10 of the fitted density at x = 1
    Lambda: float | None = None  # "truncated": the density has a factor exp(-Lambda x)
    clipped: int | None = None  # "clipped": how many of the largest values were left out
    goodness: Goodness | None = None  # on request
