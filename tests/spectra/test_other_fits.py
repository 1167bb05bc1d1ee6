import numpy as np
import powerlaw
import pytest
import scipy.integrate
import scipy.optimize
import scipy.stats
from ensembles import quantiles
from hypothesis import given
from hypothesis import strategies as st
from support import full_scan
from weightwatcher.RMT_Util import fit_clipped_powerlaw

import nnvitals as nv
from nnvitals.spectra.fits import METHODS


def cut_off(rng, size, alpha, rate):
    """Draws from x^-alpha exp(-rate x) on x >= 1, by rejection."""
    pareto = 1 + rng.pareto(alpha - 1, 20 * size)
    return pareto[rng.uniform(size=pareto.size) < np.exp(-rate * (pareto - 1))][:size]


@pytest.mark.parametrize("size", [9, 10, 1001])
def test_hill_is_the_pareto_likelihood_of_the_upper_half(size, rng):
    values = rng.lognormal(size=size)
    tail = np.sort(values)[size // 2 :]
    index = scipy.stats.pareto.fit(tail, floc=0, fscale=tail[0])[0]
    fit = nv.fit_power_law(values, "hill")
    assert (fit.alpha, fit.xmin, fit.tail_size) == pytest.approx((1 + index, tail[0], tail.size))


@pytest.mark.parametrize("seed", range(5))
def test_peak_is_the_best_tail_that_starts_near_the_fullest_bin(seed):
    values = np.random.default_rng(seed).lognormal(3, 1, 400)
    counts, edges = np.histogram(np.log10(values), 100)
    peak = 10 ** edges[counts.argmax()]
    best = min(tail for tail in full_scan(values) if 0.95 * peak <= tail[1] <= 1.5 * peak)
    fit = nv.fit_power_law(values, "peak")
    assert (fit.D, fit.xmin, fit.alpha) == pytest.approx(best)


@pytest.mark.parametrize(("alpha", "rate"), [(1.5, 0.01), (2, 0.05), (3, 0.2)])
def test_a_planted_cut_off_is_recovered(alpha, rate, rng):
    fit = nv.fit_power_law(cut_off(rng, 100_000, alpha, rate), "truncated")
    assert fit.alpha == pytest.approx(alpha, rel=0.04)
    assert fit.Lambda == pytest.approx(rate, rel=0.2)


@pytest.mark.parametrize("law", ["cut off", "lognormal", "exponential"])
def test_the_truncated_fit_maximises_the_likelihood(law, rng):
    values = cut_off(rng, 500, 1.8, 0.03) if law == "cut off" else getattr(rng, law)(1, size=500)
    fit = nv.fit_power_law(values, "truncated")
    tail = np.sort(values[values >= fit.xmin]) / fit.xmin

    def mass(alpha, rate, end=np.inf):
        return scipy.integrate.quad(lambda x: x**-alpha * np.exp(-rate * x), 1, end)[0]

    def loss(point):
        return point @ [np.log(tail).mean(), tail.mean()] + np.log(mass(*point))

    bounds, options = [(1, 9), (1e-5, 9)], {"xatol": 1e-7, "fatol": 1e-12}
    best = scipy.optimize.minimize(
        loss, [2, 0.1], (), "Nelder-Mead", bounds=bounds, options=options
    )
    assert (fit.alpha, fit.Lambda * fit.xmin) == pytest.approx(best.x, rel=1e-3)
    cdf = np.array([mass(*best.x, end) for end in tail]) / mass(*best.x)
    assert pytest.approx(abs(cdf - np.arange(tail.size) / tail.size).max(), abs=1e-3) == fit.D


def test_a_pure_power_law_gets_next_to_no_cut_off():
    fit = nv.fit_power_law(quantiles(5000, 2.5), "truncated")
    assert fit.alpha == pytest.approx(2.5, abs=0.02)
    assert fit.Lambda * fit.xmax < 1


def test_clipping_is_weightwatchers_and_also_tries_the_largest_value_alone(rng):
    counts = set()
    for values in np.sort(rng.lognormal(0, 0.5, (40, 80))):
        fit = nv.fit_power_law(values, "clipped")
        counts.add(fit.clipped)
        rest = values[: values.size - fit.clipped]
        assert (fit.D, fit.xmin, fit.alpha) == pytest.approx(min(full_scan(rest)))
        if fit.clipped == 1:
            assert fit.alpha < nv.fit_power_law(values).alpha - 1
        else:
            assert fit.alpha == pytest.approx(fit_clipped_powerlaw(values)[0].alpha)
    assert {0, 1, 2} < counts


def test_pareto_and_exponential_samples_are_told_apart_in_words(rng):
    pareto = nv.fit_power_law(1 + rng.pareto(1.5, 500), goodness=True).goodness
    assert pareto.power_law_p > 0.1 > pareto.exponential_p
    assert "is a plausible description" in pareto.conclusion
    assert "exponential tail fits worse" in pareto.conclusion
    fits = [nv.fit_power_law(rng.exponential(size=500), goodness=True) for _ in range(12)]
    ruled_out = [fit for fit in fits if "does not describe" in fit.goodness.conclusion]
    assert ruled_out == [fit for fit in fits if fit.goodness.power_law_p <= 0.1]
    assert len(ruled_out) >= 5
    assert not any("exponential tail fits worse" in fit.goodness.conclusion for fit in fits)


def test_the_p_value_is_calibrated_on_independent_draws(rng):
    samples = 1 + rng.pareto(2, (80, 100))
    p = np.array([nv.fit_power_law(one, goodness=True).goodness.power_law_p for one in samples])
    assert 0.02 < (p <= 0.1).mean() < 0.2
    assert 0.4 < p.mean() < 0.6


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_likelihood_ratios_are_those_of_the_powerlaw_package(seed):
    values = np.random.default_rng(seed).lognormal(0, 1.5, 2000)
    fit = nv.fit_power_law(values, goodness=True)
    theirs = powerlaw.Fit(values, xmin=fit.xmin, verbose=False)
    for law in ("exponential", "lognormal"):
        ours = getattr(fit.goodness, f"{law}_ratio"), getattr(fit.goodness, f"{law}_p")
        assert ours == pytest.approx(theirs.distribution_compare("power_law", law), abs=0.02)


@given(
    st.sampled_from(list(METHODS)),
    st.lists(st.floats(1e-300, 1e300) | st.integers(0, 4) | st.floats(1, 1 + 1e-12), max_size=40),
)
def test_any_sample_gets_finite_numbers_or_a_clear_error(method, values):
    try:
        fit = nv.fit_power_law(np.array(values, float), method, goodness=method == "mle")
    except nv.InputError:
        return
    numbers = [fit.alpha, fit.D or 0, fit.Lambda or 0, *(fit.goodness or ())[:-1]]
    assert np.isfinite(numbers).all()
    assert min(values) <= fit.xmin < fit.xmax <= max(values)


def test_goodness_needs_the_default_fit_and_enough_values():
    with pytest.raises(nv.InputError, match="at least 8"):
        nv.fit_power_law([1, 2, 3], goodness=True)
    with pytest.raises(nv.InputError, match="Leave out the method"):
        nv.fit_power_law([1, 2, 3], "hill", goodness=True)
