"""From each layer's alpha to its share of something: learning rate, weight decay or sparsity."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from numbers import Real
from statistics import fmean

from nnvitals.analysis.analyze import analyze
from nnvitals.analysis.layer import Layer
from nnvitals.analysis.result import Analysis
from nnvitals.analysis.summary import AVERAGED_ROLES
from nnvitals.errors import InputError
from nnvitals.numeric import Floats
from nnvitals.spectra.fits.hill import fit_hill
from nnvitals.spectra.fits.peak import fit_peak
from nnvitals.spectra.fits.result import PowerLawFit
from nnvitals.spectra.tail import above_rounding

_LEAST_EIGENVALUES = 50
# Beyond this a spectrum is nearly flat, and one such layer would squeeze all others to one end.
_STEEPEST = 20
_MOST_SPARSITY = 0.99
_BLOCK = re.compile(r"(.*?\.)??\d+(?=\.)")

Alphas = Mapping[str, float | None]


def scale_by_alpha(alphas: Alphas, low: float, high: float) -> dict[str, float]:
    """Map the least alpha to `low` and the greatest to `high`, linearly. None maps to 1.

    >>> scale_by_alpha({"a": 2, "b": 3, "c": 6, "d": None}, 0.5, 1.5)
    {'a': 0.5, 'b': 0.75, 'c': 1.5, 'd': 1.0}
    """
    check_range(low, high)
    known = [alpha for alpha in alphas.values() if alpha is not None]
    least, most = min(known, default=0), max(known, default=0)
    if math.isclose(least, most, rel_tol=1e-6):
        return dict.fromkeys(alphas, 1.0)
    return {
        name: 1.0 if alpha is None else low + (high - low) * (alpha - least) / (most - least)
        for name, alpha in alphas.items()
    }


def usable_alpha(layer: Layer, fit: Callable[[Floats], PowerLawFit] = fit_hill) -> float | None:
    if not layer.alpha or layer.role not in AVERAGED_ROLES:
        return None
    if layer.eigenvalues.size < _LEAST_EIGENVALUES:
        return None
    try:
        alpha = fit(above_rounding(layer.eigenvalues)).alpha
    except InputError:
        return None
    return alpha if alpha <= _STEEPEST else None


def allocate_decay(
    source: object, weight_decay: float, *, low: float = 2 / 3, high: float = 3
) -> dict[str, float]:
    """AlphaDecay: each layer's weight decay, from `low` to `high` times `weight_decay`.

    A larger alpha gets more. `source` is an `Analysis`, or anything that `analyze` takes. A tensor
    that stacks several layers is one parameter to an optimiser, so it is listed too, with the mean.
    """
    _check("weight_decay", weight_decay, math.inf)
    check_range(low, high)
    layers = _layers(source)
    factors = scale_by_alpha({layer.name: usable_alpha(layer) for layer in layers}, low, high)
    by_tensor = defaultdict(list)
    for layer in layers:
        by_tensor[layer.tensor].append(factors[layer.name])
    factors |= {tensor: fmean(parts) for tensor, parts in by_tensor.items() if len(parts) > 1}
    return {name: weight_decay * factor for name, factor in factors.items()}


def allocate_sparsity(
    source: object, sparsity: float, *, spread: float = 0.3, by_block: bool = True
) -> dict[str, float]:
    """AlphaPruning: the share of each layer's weights to prune, with `sparsity` over them all.

    A larger alpha gets more, in ratios from 1 - `spread` to 1 + `spread`. With `by_block`, the
    layers of a numbered block share their mean alpha. `source` is as for `allocate_decay`.
    """
    _check("sparsity", sparsity, 1)
    _check("spread", spread, 1)
    layers = _layers(source)
    alphas = {layer.name: usable_alpha(layer, fit_peak) for layer in layers}
    ratios = scale_by_alpha(_block_means(alphas) if by_block else alphas, 1 - spread, 1 + spread)
    shares = dict.fromkeys(alphas, float(sparsity))
    if sizes := {layer.name: math.prod(layer.shape) for layer in layers if alphas[layer.name]}:
        mean = fmean([ratios[name] for name in sizes], list(sizes.values()))
        extra = {name: sparsity * (ratios[name] / mean - 1) for name in sizes}
        # Drawing all towards the target keeps their mean, and leaves no layer empty.
        room, most = max(_MOST_SPARSITY - sparsity, 0), max(extra.values())
        shrink = room / most if most > room else 1
        shares |= {name: sparsity + shrink * more for name, more in extra.items()}
    return shares


def check_range(low: float, high: float) -> None:
    _check("low", low, math.inf)
    _check("high", high, math.inf)
    if low > high:
        raise InputError(f"low must not exceed high; got {low} and {high}.")


def _check(name: str, value: object, limit: float) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < limit):
        below = f" and below {limit}" if limit < math.inf else ""
        raise InputError(f"{name} must be a number of at least 0{below}; got {value!r}.")


def _layers(source: object) -> tuple[Layer, ...]:
    return (source if isinstance(source, Analysis) else analyze(source, device="cpu")).layers


def _block_means(alphas: Alphas) -> Alphas:
    block_of = {name: match[0] if (match := _BLOCK.match(name)) else name for name in alphas}
    blocks = defaultdict(list)
    for name, alpha in alphas.items():
        if alpha:
            blocks[block_of[name]].append(alpha)
    means = {block: fmean(values) for block, values in blocks.items()}
    return {name: alpha and means[block_of[name]] for name, alpha in alphas.items()}
