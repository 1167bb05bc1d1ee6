import csv

import ensembles
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import torch
import weightwatcher
from ensembles import draw_layers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import heavy_tailed

import nnvitals as nv
from nnvitals.sources import matrix
from nnvitals.spectra.extras import EXTRAS, columns_of

SHAPES = [(96, 64), (40, 100), (48, 48), (32, 24, 3, 3)]


def extras_of(weight, extras):
    return nv.analyze({"layer.weight": weight}, extras=extras).layers[0].extras


def weightwatcher_row(weight, **options):
    weights = {"layer.weight": torch.tensor(weight)}
    return weightwatcher.WeightWatcher().analyze(model=weights, **options).iloc[0]


@pytest.mark.parametrize("shape", SHAPES)
def test_trace_log_and_localisation_are_weightwatchers(shape):
    weight = heavy_tailed(*shape)
    ours = extras_of(weight, ["detx", "vectors"])
    theirs = weightwatcher_row(weight, detX=True, vectors=True)
    for column in (*columns_of("detx"), *columns_of("vectors")):
        assert ours[column] == pytest.approx(theirs[column], rel=1e-4), column


@pytest.mark.parametrize("shape", [(400, 200), (64, 96, 3, 3)])
def test_the_shuffled_matrix_is_weightwatchers_up_to_chance(shape, rng):
    weight = ensembles.planted(3, *shape)(rng).astype(np.float32)
    ours, theirs = extras_of(weight, "shuffle"), weightwatcher_row(weight, randomize=True)
    for column in ("rand_distance", "max_rand_eval", "ww_softrank"):
        assert ours[column] == pytest.approx(theirs[column], rel=0.1), column


@pytest.mark.parametrize("traps", [0, 1, 3])
def test_huge_weights_are_traps_and_learned_directions_are_not(traps, rng):
    weight = rng.standard_normal((300, 200))
    weight += 0.4 * np.outer(*map(rng.standard_normal, weight.shape))
    weight[range(traps), range(traps)] = 45
    layer = nv.analyze(weight, extras="shuffle").layers[0]
    assert (layer.extras["correlation_traps"], layer.mp_spikes) == (traps, traps + 1)


def test_farms_takes_the_shape_out_of_the_hill_exponent(rng):
    rows = [extras_of(rng.standard_normal((128 * q, 128)), ["hill", "farms"]) for q in (1, 4, 16)]
    # By the Marchenko-Pastur law at each aspect ratio.
    assert [row["alpha_hill"] for row in rows] == pytest.approx([2.12, 3.51, 6.07], rel=0.06)
    assert [row["alpha_farms"] for row in rows] == pytest.approx([2.12] * 3, rel=0.06)


@pytest.mark.parametrize("wide", [False, True])
def test_farms_pools_windows_that_straddle_the_blocks_of_a_read(wide, monkeypatch):
    monkeypatch.setattr(matrix, "_BLOCK_ELEMENTS", 20 * 23)
    weight = heavy_tailed(71, 20, dtype=np.float64)
    windows = [scipy.linalg.svdvals(weight[start : start + 20]) for start in (0, 17, 34, 51)]
    tail = np.sort(windows, axis=None)[40:] ** 2
    ours = extras_of(weight.T if wide else weight, "farms")["alpha_farms"]
    assert ours == pytest.approx(1 + 40 / np.log(tail / tail[0]).sum())


@pytest.mark.parametrize("method", ["hill", "peak", "truncated", "clipped"])
def test_other_fits_of_a_layer_are_those_of_its_eigenvalues(method):
    layer = nv.analyze(heavy_tailed(200, 100), extras=method).layers[0]
    assert layer.extras[f"alpha_{method}"] == nv.fit_power_law(layer.eigenvalues, method).alpha


@pytest.mark.parametrize(
    ("ensemble", "least", "most"),
    [
        (ensembles.planted(2, 256, 64), 0, 0.2),
        (ensembles.planted(2.5, 48, 32, 3, 3), 0, 0.2),
        (ensembles.pareto_eigenvalues(3, 96, 96), 0, 0.2),
        (ensembles.product(3, 128), 0.6, 1),
    ],
)
def test_goodness_rules_out_only_spectra_without_a_power_law(ensemble, least, most, rng):
    layers = draw_layers(ensemble, 20, rng, extras="goodness")
    assert least <= np.mean([layer.extras["power_law_p"] <= 0.1 for layer in layers]) <= most


def test_degenerate_layers_get_no_infinite_exponent(rng):
    weights = [heavy_tailed(1, 64), heavy_tailed(2, 64), ensembles.orthogonal(rng, (64, 64))]
    for layer in nv.analyze(weights, extras="all").layers:
        assert (layer.verdict, set(layer.extras.values())) == ("unmeasurable", {None})


@settings(max_examples=25)
@given(
    st.lists(st.integers(2, 40), min_size=2, max_size=2),
    st.lists(st.integers(1, 3), max_size=2),
    st.sampled_from([0, 0.5, 0.97]),
    st.integers(-300, 300),
)
def test_every_extra_is_finite_or_has_a_cause_at_any_scale(channels, kernel, zeros, power):
    weight = heavy_tailed(*channels, *kernel, dtype=np.float64)
    weight *= np.random.default_rng(0).uniform(size=weight.shape) >= zeros
    plain, scaled = extras_of(weight, "all"), extras_of(weight * 2.0**power, "all")
    for column, value in scaled.items():
        assert np.isfinite(value) if isinstance(value, float) else "could not" not in str(value)
        if column.startswith("alpha") and value:
            assert value == pytest.approx(plain[column], rel=1e-5), column


@pytest.mark.parametrize("shape", SHAPES)
def test_extras_leave_the_default_columns_alone(shape):
    weight = heavy_tailed(*shape)
    plain, full = (nv.analyze(weight, extras=extras).to_pandas() for extras in (None, "all"))
    pd.testing.assert_frame_equal(full[plain.columns], plain, rtol=1e-6)


def test_a_failing_extra_costs_only_its_own_columns(monkeypatch):
    monkeypatch.setattr(np, "bincount", lambda *_, **__: 1 / 0)
    result = nv.analyze(heavy_tailed(40, 30), extras=["vectors", "hill"])
    extras = result.layers[0].extras
    assert (extras["tail_mean_loc_ratio"], extras["hill_cause"]) == (None, None)
    assert min(result.layers[0].alpha, extras["alpha_hill"]) > 1
    assert "ZeroDivisionError" in extras["vectors_cause"]
    assert extras["vectors_cause"] in str(result)


def test_extras_reach_every_output(tmp_path):
    result = nv.analyze([heavy_tailed(40, 30), np.zeros((9, 9))], extras="all")
    columns = {column for extra in EXTRAS for column in columns_of(extra)}
    nv.save(result, tmp_path / "a.json")
    nv.save(result, tmp_path / "a.csv")
    assert nv.load(tmp_path / "a.json") == result
    assert columns < set(next(csv.reader((tmp_path / "a.csv").read_text().splitlines())))
    assert result.to_pandas().alpha_farms.isna().tolist() == [False, True]
    assert "alpha_farms" in str(result)
    assert "rules out a power law" in str(result)


def test_an_adapters_factors_give_no_metric_of_its_entries():
    factors = {"x.lora_A.weight": heavy_tailed(100, 120), "x.lora_B.weight": heavy_tailed(130, 100)}
    extras = nv.analyze(factors | {"x.alpha": np.array(16.0)}, extras="all").layers[0].extras
    assert {name for name in EXTRAS if extras[f"{name}_cause"]} == {"farms", "shuffle", "vectors"}
