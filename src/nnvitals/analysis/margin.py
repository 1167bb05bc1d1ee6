"""When two alphas differ by more than their uncertainty."""

import math
from typing import Any


def alpha_margin(one: Any, other: Any) -> float:
    """Add in quadrature the halves of two records' intervals that face each other."""
    low, high = sorted((one, other), key=lambda record: record.alpha)
    return math.hypot(low.alpha_high - low.alpha, high.alpha - high.alpha_low)
