import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import full_scan
from weightwatcher.WW_powerlaw import WWFit

import nnvitals as nv
from nnvitals.spectra.fits import METHODS

SAMPLERS = {
    "pareto": lambda rng, n: 1 + rng.pareto(1.5, n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "uniform": lambda rng, n: rng.uniform(size=n),
    "ties": lambda rng, n: np.ceil(rng.pareto(1, n)),
    "geometric": lambda rng, n: np.geomspace(1, 1e6, n),
}


def test_loglog_on_the_circular_law():
    magnitudes = abs(nv.eigenvalues(np.random.RandomState(25).randn(100, 100)))
    assert round(nv.fit_power_law(magnitudes, method="loglog").alpha, 4) == 0.2886


def test_loglog_counts_the_extreme_values():
    # One value in each bin is a density of exactly 1/x, provided that neither end is lost.
    edges = np.geomspace(0.3, 700, 30)
    values = [0.3, *(edges[1:-2] * 1.01), 700]
    assert nv.fit_power_law(values, "loglog").alpha == pytest.approx(1)
    assert nv.fit_power_law([0.3, 700], "loglog").alpha == pytest.approx(1)


@given(st.sampled_from(list(SAMPLERS)), st.integers(2, 300), st.integers(0, 10_000))
def test_the_pruned_search_finds_what_a_full_scan_does(law, size, seed):
    values = SAMPLERS[law](np.random.default_rng(seed), size)
    assume(values.min() < values.max())
    distance, xmin, alpha = min(full_scan(values))
    fit = nv.fit_power_law(values)
    assert (fit.D, fit.xmin, fit.alpha) == pytest.approx((distance, xmin, alpha), rel=1e-9)
    assert fit.tail_size == (values >= xmin).sum()


@pytest.mark.parametrize("size", [3, 7, 8, 9, 19, 20, 21, 2048, 15_000])
def test_same_fit_as_weightwatcher(size, rng):
    values = rng.lognormal(size=size)
    ours, theirs = nv.fit_power_law(values), WWFit(values)
    # Below 8 values WeightWatcher's sigma is negative.
    for name in ["alpha", "xmin", "xmax", "D"] + ["sigma"] * (size >= 8):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-8)


def test_no_sampled_tail_of_a_million_values_beats_the_one_found(rng):
    values = np.sort(1 + rng.pareto(1.5, 1_000_000))
    fit = nv.fit_power_law(values)
    logs, found = np.log(values), values.size - fit.tail_size

    def distance(start):
        u = logs[start:] - logs[start]
        return abs(1 - np.exp(-u / u.mean()) - np.arange(u.size) / u.size).max()

    rivals = [*rng.integers(values.size - 1, size=60), *range(max(found - 10, 0), found + 10)]
    assert min(rivals, key=distance) == found
    assert distance(found) == pytest.approx(fit.D)


@pytest.mark.parametrize("alpha", [1.5, 3, 8])
def test_a_planted_exponent_is_recovered(alpha, rng):
    values = rng.uniform(size=100_000) ** (-1 / (alpha - 1))
    assert nv.fit_power_law(values).alpha == pytest.approx(alpha, rel=0.02)


@given(st.sampled_from(list(METHODS)), st.integers(-250, 250), st.integers(0, 100))
def test_units_and_order_do_not_matter(method, exponent, seed):
    values = 1 + np.random.default_rng(seed).pareto(2, 100)
    scaled = nv.fit_power_law(values[::-1] * 10.0**exponent, method)
    assert scaled.alpha == pytest.approx(nv.fit_power_law(values, method).alpha)


def test_zeros_are_left_out_and_the_input_is_not_sorted_in_place(rng):
    values = rng.pareto(2, 50)
    padded = np.append(values, [0, -1e-17])
    assert nv.fit_power_law(padded) == nv.fit_power_law(values)
    assert padded[:50].tolist() == values.tolist()


@pytest.mark.parametrize(
    ("values", "method", "message"),
    [
        ([], "mle", "at least two"),
        ([2, 2, 2, 0], "loglog", "at least two"),
        ([1, -2, 3], "mle", "negative"),
        ([1, 2j], "mle", r"abs\(values\)"),
        ([1, 2, np.nan], "mle", "finite"),
        (np.ones((3, 3)), "mle", "flat sample"),
        ([1, 1 + 1e-15], "loglog", "rounding"),
        ([1, 2], "best", "mle, loglog"),
    ],
)
def test_bad_input_is_named(values, method, message):
    with pytest.raises(nv.InputError, match=message):
        nv.fit_power_law(values, method)
