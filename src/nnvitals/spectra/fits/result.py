"""The record that every fit returns."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PowerLawFit:
    """A density proportional to x^-alpha, fitted to the `tail_size` values from xmin to xmax."""

    method: str
    alpha: float
    xmin: float
    xmax: float
    tail_size: int
    D: float | None = None  # "mle": Kolmogorov-Smirnov distance between the tail and the law
    sigma: float | None = None  # "mle": standard error of alpha, had xmin been known
    intercept: float | None = None  # "loglog": log10 of the fitted density at x = 1
