"""Whether a power law describes the tail that the "mle" fit chose, and whether others do better."""

import math
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.spectra.fits.bent import fit_bent
from nnvitals.spectra.fits.mle import SMALL_SAMPLE_TAIL, closest_tail
from nnvitals.spectra.fits.result import Goodness, PowerLawFit

_SIMULATIONS = 199
_SIDE = 128
_LEVEL = 0.1
# A kernel's positions see the same inputs, so their eigenvalues bunch. This much of a position's
# scatter is its own; benchmarks/calibration.py checks it.
_OWN_SHARE = 0.4
# A finite matrix bends a planted power law a little. This much extra scatter forgives that.
_LEAST_INDEPENDENCE = 0.35


def independent_ranks(size: int) -> Iterator[Floats]:
    """Where independent draws fall, as the expected count of larger values."""
    rng = np.random.default_rng(0)
    for _ in range(_SIMULATIONS):
        sums = np.cumsum(rng.standard_exponential(size + 1))
        yield sums[:-1] * (size / sums[-1])


def eigenvalue_ranks(size: int, slices: int, independence: float) -> Iterator[Floats]:
    """The same for eigenvalues, which repel each other and so lie much nearer to their places."""
    rng, bank = np.random.default_rng(1), _ranks_of_random_matrices()
    independence = max(independence, _LEAST_INDEPENDENCE / slices)
    pieces = -(-size // (slices * _SIDE))
    for independent in independent_ranks(size):
        picked = bank[rng.integers(len(bank), size=(slices, pieces))]
        picked = picked[0] + _OWN_SHARE * (picked - picked[0])
        pooled = np.sort(picked + _SIDE * np.arange(pieces)[:, None], axis=None)[:size] * slices
        yield pooled + independence * (independent - pooled)


@cache
def _ranks_of_random_matrices() -> Floats:
    matrices = np.random.default_rng(2).standard_normal((_SIMULATIONS, _SIDE, _SIDE))
    squares = np.abs(np.linalg.eigvalsh(matrices.swapaxes(1, 2) @ matrices))
    # The singular values of a square matrix fill a quarter circle: undo that density.
    x = np.minimum(np.sqrt(squares / (4 * _SIDE)), 1)
    ranks: Floats = _SIDE * 2 / np.pi * (x * np.sqrt(1 - x * x) + np.arcsin(x))
    return ranks


def goodness_of_fit(values: Floats, fit: PowerLawFit, simulated: Iterable[Floats]) -> Goodness:
    """Refit simulated samples that have this one's bulk and an exact power law above it."""
    if values.size < SMALL_SAMPLE_TAIL:
        raise InputError(f"goodness needs at least {SMALL_SAMPLE_TAIL} positive values.")
    size, rate = fit.tail_size, fit.alpha - 1
    logs = np.log(values)
    logs -= logs[-size]
    places = np.arange(values.size) + 0.5
    distances = []
    for ranks in simulated:
        power_law = -np.log(ranks / (size - 0.5)) / rate
        sample = np.where(ranks < size - 0.5, power_law, np.interp(ranks, places, logs[::-1]))
        distances.append(closest_tail(sample[::-1]).distance)
    p = (1 + sum(distance >= (fit.D or 0) for distance in distances)) / (1 + len(distances))

    u = logs[-size:]
    ours = math.log(size / u.sum()) - size / u.sum() * u
    with np.errstate(under="ignore"):
        excess = np.exp(u - u[-1]) * -np.expm1(-u)  # (x - xmin) / xmax
    exponential = _vuong(ours - (u - u[-1] - math.log(excess.mean()) - excess / excess.mean()))
    lognormal = _vuong(ours - fit_bent(u, np.square).log_density)
    finding = "is a plausible description of" if p > _LEVEL else "does not describe"
    return Goodness(
        power_law_p=p,
        exponential_ratio=exponential[0],
        exponential_p=exponential[1],
        lognormal_ratio=lognormal[0],
        lognormal_p=lognormal[1],
        conclusion=(
            f"A power law {finding} the top {size:,} values (p = {p:.2g}). An exponential tail "
            f"{_comparison(*exponential)}, and a lognormal one {_comparison(*lognormal)}."
        ),
    )


def _vuong(differences: Floats) -> tuple[float, float]:
    """The log-likelihood ratio, and how often chance would take it this far from 0."""
    ratio, spread = float(differences.sum()), float(differences.std())
    if spread < 1e-9:
        return 0.0, 1.0
    return ratio, math.erfc(abs(ratio) / (spread * math.sqrt(2 * differences.size)))


def _comparison(ratio: float, p: float) -> str:
    return "fits about as well" if p > _LEVEL else "fits worse" if ratio > 0 else "fits better"
