import math

import ensembles
import ml_dtypes
import numpy as np
import pytest
import torch
from ensembles import INITIALISERS, coverage_and_width, draw_layers, quantiles
from hypothesis import given
from hypothesis import strategies as st
from support import heavy_tailed, with_singular_values

import nnvitals as nv

DTYPES = [np.float32, ml_dtypes.bfloat16, np.float16]
SHAPES = [(10, 512), (64, 64), (200, 48), (9, 14), (32, 3, 5, 5), (24, 16, 3, 3), (16, 32, 5)]
SILENT = ("random-like", "unmeasurable")


def layer_of(weight, **options):
    return nv.analyze({"layer.weight": weight}, **options).layers[0]


def with_alpha(alpha, rows=512, columns=256):
    return with_singular_values(quantiles(columns, alpha) ** 0.5, rows)


@pytest.mark.parametrize("initialiser", INITIALISERS)
def test_untrained_layers_are_not_called_trained(initialiser, rng):
    weights = {
        f"{i}.weight": (0.02 * INITIALISERS[initialiser](rng, SHAPES[i % 7])).astype(DTYPES[i % 3])
        for i in range(315)
    }
    verdicts = nv.analyze(weights).summary.verdicts
    assert sum(verdicts[name] for name in SILENT) >= 312
    assert verdicts["unmeasurable" if initialiser == "orthogonal" else "random-like"] >= 300


@pytest.mark.parametrize("initialiser", ["uniform", "orthogonal"])
def test_large_untrained_layers_are_not_called_trained(initialiser, rng):
    weight = 0.02 * INITIALISERS[initialiser](rng, (2048, 2048))
    assert layer_of(weight.astype(ml_dtypes.bfloat16)).verdict in SILENT


@pytest.mark.parametrize("conv", ["pooled", "slices", "flat"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_fresh_torch_model(conv, dtype):
    nn = torch.nn
    with torch.random.fork_rng():
        torch.manual_seed(0)
        orthogonal = [nn.Conv2d(16, width, 3) for width in (8, 48, 200)]
        for module in orthogonal:
            nn.init.orthogonal_(module.weight, gain=1.4)
        model = nn.Sequential(
            *orthogonal,
            nn.Embedding(12, 128, padding_idx=0),
            nn.Embedding(3000, 64, padding_idx=1),
            nn.Conv2d(64, 64, 3, groups=8),
            nn.Conv2d(64, 64, 3, groups=64),
            nn.LSTM(32, 48),
            nn.TransformerEncoderLayer(128, 4, 512),
        )
    assert {layer.verdict for layer in nv.analyze(model.to(dtype), conv=conv).layers} <= {*SILENT}


@pytest.mark.parametrize("shape", [(16, 16), (96, 40), (10, 512), (16, 8, 3, 3)])
def test_the_noise_test_is_calibrated(shape, rng):
    table = nv.analyze({f"{i}.weight": rng.standard_normal(shape) for i in range(500)}).to_pandas()
    assert table.noise_z.mean() == pytest.approx(0, abs=0.15)
    assert table.noise_z.std() == pytest.approx(1, abs=0.15)
    assert 0.03 < (table.noise_p < 0.1).mean() < 0.13


def test_one_learned_direction_or_a_flatter_spectrum_is_not_noise(rng):
    noise = rng.standard_normal((400, 400))
    left, _, right = np.linalg.svd(rng.standard_normal((400, 400)))
    spiked = layer_of(noise + 32 * np.outer(left[:, 0], right[0]))
    assert abs(spiked.noise_z) < 3  # only its largest eigenvalue gives it away
    assert (spiked.verdict not in SILENT, spiked.mp_spikes) == (True, 1)
    flatter = layer_of(noise + 20 * left)
    assert (flatter.verdict not in SILENT, flatter.noise_z < -5) == (True, True)
    # A constant is no sign of learning, and does not hide one.
    assert layer_of(noise + 0.3).verdict == "random-like"
    assert layer_of(noise + 0.02 + 90 * np.outer(left[:, 0], right[0])).verdict not in SILENT


def test_four_spectra_get_four_explained_verdicts(rng):
    weights = [*map(with_alpha, (1.5, 3, 8)), rng.standard_normal((512, 256))]
    layers = nv.analyze(weights).layers
    verdicts = ["over-trained", "well-trained", "under-trained", "random-like"]
    assert [layer.verdict for layer in layers] == verdicts
    for layer, words in zip(layers, ["very heavy", "tail", "steep", "random weights"], strict=True):
        assert words in layer.explanation
        assert f"{layer.alpha:.2f}" in layer.explanation


@pytest.mark.parametrize(("alpha", "words"), [(2.5, "typical"), (3.5, "moderate"), (4.5, "steep")])
def test_the_tail_is_described(alpha, words):
    assert f"a {words} tail" in layer_of(with_alpha(alpha)).explanation


@pytest.mark.parametrize("boundary", [2, 6])
def test_an_alpha_on_a_boundary_is_uncertain(boundary):
    layer = layer_of(with_alpha(boundary))
    assert layer.verdict == "uncertain"
    assert f"spans {boundary}," in layer.explanation


@pytest.mark.parametrize(
    "ensemble",
    [
        ensembles.planted(1.7, 192, 96),
        ensembles.planted(2.5, 96, 48, 3),
        ensembles.scaled_columns(3, 384, 96),
        ensembles.student_entries(2.5, 192, 96),
        ensembles.pareto_eigenvalues(3, 128, 128),
        ensembles.signal_and_noise(2.5, 32, 256, 128),
    ],
)
def test_the_interval_covers_and_is_not_too_wide(ensemble, rng):
    coverage, width = coverage_and_width(draw_layers(ensemble, 150, rng))
    assert coverage >= 0.85
    assert width <= 2


@given(
    st.lists(st.integers(1, 40), min_size=2, max_size=2),
    st.lists(st.integers(1, 3), max_size=2),
    st.sampled_from([0, 0.5, 0.97]),
    st.integers(-300, 300),
    st.integers(0, 1000),
)
def test_a_verdict_agrees_with_its_numbers_at_any_scale(channels, kernel, zeros, power, seed):
    weight = heavy_tailed(*channels, *kernel, seed=seed, dtype=np.float64)
    weight *= np.random.default_rng(seed).uniform(size=weight.shape) >= zeros
    layer, scaled = layer_of(weight), layer_of(weight * 2.0**power)
    assert layer.verdict == scaled.verdict
    assert "could not be analysed" not in layer.explanation
    assert (layer.verdict == "unmeasurable") == (layer.alpha is None)
    if layer.alpha is None:
        return
    assert 1 < layer.alpha_low <= layer.alpha <= layer.alpha_high < np.inf
    assert layer.mp_spikes == (layer.eigenvalues > layer.mp_edge).sum() == scaled.mp_spikes
    assert scaled.noise_p == pytest.approx(layer.noise_p)
    holds = {
        "random-like": 0.001 < layer.noise_p <= 1,
        "over-trained": layer.alpha_high < 2,
        "well-trained": 2 <= layer.alpha_low <= layer.alpha_high <= 6,
        "under-trained": layer.alpha_low > 6,
    }
    assert layer.verdict == next((name for name in holds if holds[name]), "uncertain")


@pytest.mark.parametrize("shape", [(512, 128), (256, 256)])
@pytest.mark.parametrize("scale", [1e-4, 1, 300])
def test_the_bulk_of_noise_gives_its_variance_and_few_false_spikes(shape, scale):
    rng = np.random.default_rng([shape[0], int(scale)])
    table = nv.analyze(list(rng.normal(0, scale, (100, *shape)))).to_pandas()
    np.testing.assert_allclose(table.mp_variance, scale**2, rtol=0.03)
    np.testing.assert_allclose(table.mp_edge, (scale * np.sqrt(shape).sum()) ** 2, rtol=0.07)
    assert (table.mp_spikes > 0).sum() <= 4  # 1 is expected


@pytest.mark.parametrize("rows", [200, 400, 4000])
def test_a_spectrum_with_no_bulk_is_matched_with_noise_of_the_same_median(rows, rng):
    layer = layer_of(with_singular_values(np.geomspace(1, 100, 200), rows, seed=1))
    draws = math.sqrt(layer.mp_variance) * rng.standard_normal((8, rows, 200))
    median = np.median(np.linalg.svd(draws, compute_uv=False) ** 2)
    assert median == pytest.approx(np.median(layer.eigenvalues), rel=0.02)
    assert 0 < layer.mp_spikes < 100


@pytest.mark.parametrize("spikes", [1, 5, 40])
def test_planted_spikes_are_counted_and_do_not_move_the_bulk(spikes, rng):
    strengths = np.pad(np.linspace(40, 400, spikes), (0, 200 - spikes))
    signal = with_singular_values(strengths, 400, seed=1)
    layer = layer_of(signal + rng.standard_normal((400, 200)))
    assert layer.mp_spikes == spikes
    assert layer.mp_variance == pytest.approx(1, rel=0.03)


def test_the_output_opens_with_the_layers_that_deserve_a_look(rng):
    weights = {f"h.{i}": with_alpha(3, 256 + i) for i in range(8)}
    weights |= {"h.8": with_alpha(30), "h.9": np.full((9, 9), np.nan), "tiny": np.ones((64, 2))}
    result = nv.analyze(weights)
    opening = str(result).partition("\nlayer ")[0]
    assert "8 well-trained, 1 under-trained, 2 unmeasurable" in opening
    assert "under-trained: h.8\n" in opening
    assert "unmeasurable: h.9\n" in opening
    # One steep layer drags the mean along, and not the median.
    assert result.summary.alpha_median < 3.1 < 5 < result.summary.alpha_mean


def test_results_repeat_and_leave_the_weights_and_the_global_generator_alone():
    weight = heavy_tailed(64, 48, dtype=np.float64)
    before, state = weight.copy(), np.random.get_state()
    assert layer_of(weight) == nv.analyze({"a": weight.T.copy(), "layer": weight}).layers[1]
    np.testing.assert_array_equal(weight, before)
    np.testing.assert_equal(np.random.get_state(), state)
