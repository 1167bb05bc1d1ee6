"""Can a spectrum be told from that of independent random entries?"""

import math
from typing import NamedTuple

import numpy as np

from nnvitals.numeric import Floats
from nnvitals.spectra import wishart

# Entries with heavier tails than this are not taken for an initialisation.
_MAX_KURTOSIS = 10
_CLEAR_MEAN = 3.5  # standard errors
_NULL_EIGENVALUE = 1e-12  # of the largest


class NoiseTest(NamedTuple):
    noise_p: float  # how often noise of this shape looks at least as unlike noise
    noise_z: float  # the spectrum's spread less that of noise, in standard deviations


def compare_with_noise(by_slice: Floats, longer_side: int, entries: Floats) -> NoiseTest:
    """Test ascending eigenvalues, one row for each slice, given a sample of the matrix's entries.

    Initialisers may add a constant to every weight, or zero a padding row or a kernel position.
    None of that is learning, so the reading that is most like noise counts.
    """
    by_slice = by_slice[by_slice[:, -1] > 0]
    if by_slice.shape[1] > 2 and (by_slice[:, 0] < _NULL_EIGENVALUE * by_slice[:, -1]).all():
        by_slice = by_slice[:, 1:]
    offset, kurtosis = _moments(entries)
    tests = [_test(by_slice, longer_side, kurtosis)]
    if offset and by_slice.shape[1] > 2 and by_slice[:, -2].all():
        rest = by_slice[:, :-1]
        # The offset is a matrix of rank one, and singular values add at most.
        sides = np.sqrt([longer_side, by_slice.shape[1]])
        reach = (offset * sides.prod() + 1.1 * sides.sum()) ** 2
        if by_slice.max() <= reach * rest.mean() / (longer_side - 1):
            tests.append(_test(rest, longer_side - 1, kurtosis))
    return max(tests)


def _test(by_slice: Floats, rows: int, kurtosis: float) -> NoiseTest:
    """Spread finds broad changes, in either direction; the largest eigenvalue finds a lone one."""
    slices, columns = by_slice.shape
    relative = by_slice / by_slice.mean(axis=1, keepdims=True)
    spread = float(np.mean(relative * relative))
    law = wishart.sphericity(rows, columns, slices, kurtosis)
    p_spread = 2 * wishart.upper_tail(abs(law.normal_score(spread)))

    largest = float(by_slice.max() / by_slice.mean()) * rows
    score = wishart.largest_eigenvalue(rows, columns, kurtosis).normal_score(largest)
    p_largest = slices * wishart.upper_tail(score)
    return NoiseTest(min(2 * p_spread, 2 * p_largest, 1.0), (spread - law.mean) / law.deviation)


def _moments(rows: Floats) -> tuple[float, float]:
    """Return a bound on |mean| / deviation, or 0 if the mean may be 0, and the kurtosis."""
    entries = rows[rows.any(axis=1)].ravel()
    if not entries.size:
        return 0, 3
    entries /= max(entries.max(), -entries.min())  # a copy; fourth powers must not overflow
    mean = float(entries.mean())
    entries -= mean
    entries *= entries
    variance = float(entries.mean())
    if not variance:
        return 0, 3
    kurtosis = float(entries @ entries) / entries.size / variance**2
    offset, margin = abs(mean) / math.sqrt(variance), _CLEAR_MEAN / math.sqrt(entries.size)
    return (1.1 * offset + margin if offset > margin else 0), min(kurtosis, _MAX_KURTOSIS)
