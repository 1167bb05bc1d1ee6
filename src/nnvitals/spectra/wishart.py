"""What the eigenvalues of W^T W do when W holds independent entries of variance 1."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Law:
    """A distribution given by three moments: a shifted gamma, in Wilson and Hilferty's form."""

    mean: Any
    deviation: Any
    skewness: float

    def normal_score(self, value: float) -> float:
        """The standard normal deviate that is exceeded as often as `value` is."""
        g = self.skewness
        return 6 / g * (math.cbrt(1 + g / 2 * (value - self.mean) / self.deviation) - 1) + g / 6

    def value_at(self, normal_score: float) -> Any:
        g = self.skewness
        return self.mean + self.deviation * 2 / g * ((1 + g / 6 * (normal_score - g / 6)) ** 3 - 1)


def upper_tail(normal_score: float) -> float:
    return math.erfc(normal_score / math.sqrt(2)) / 2


def largest_eigenvalue(rows: Any, columns: Any, kurtosis: float = 3) -> Law:
    """The Tracy-Widom law around the Marchenko-Pastur edge. Sizes may be arrays."""
    a, b = np.sqrt(np.maximum(rows - 0.5, 0.5)), np.sqrt(np.maximum(columns - 0.5, 0.5))
    scale = (a + b) * np.cbrt(1 / a + 1 / b)
    # Heavier entries than normal ones push the edge out and blur it, as far as the size is finite.
    excess = max(kurtosis - 3, 0)
    edge = (a + b) ** 2 * (1 + excess / (a * b))
    spread = math.sqrt(1 + excess / 2)
    return Law(edge - 1.2065 * scale, 1.2680 * scale * spread, 0.2935)


def sphericity(rows: int, columns: int, slices: int, kurtosis: float) -> Law:
    """The law of mean(λ²) / mean(λ)², averaged over independent slices.

    Mean and variance are exact for normal entries. The skewness is fitted to simulations.
    """
    n, m, size = rows, columns, rows * columns
    mean = m * (m + n + kurtosis - 2) / (size + kurtosis - 1)
    freedom = (m - 1) * (m + 2)
    variance = 4 * m * m * freedom * (n - 1) * (n + 2) / ((size + 2) ** 2 * (size + 4) * (size + 6))
    variance *= (m + (kurtosis - 1) ** 2 / 2) / (m + 2)  # only the diagonal feels the kurtosis
    skewness = 4 * (1 + 1.15 * m / n) * size / (size + 16) / math.sqrt(freedom * slices)
    return Law(mean, math.sqrt(variance / slices), skewness)
