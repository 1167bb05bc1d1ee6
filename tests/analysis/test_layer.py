import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import full_scan, heavy_tailed, svd_spectrum, with_singular_values

import nnvitals as nv

DTYPES = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16]


def layer_of(weight):
    return nv.analyze({"layer.weight": weight}).layers[0]


@given(
    st.lists(st.integers(1, 30), min_size=2, max_size=2),
    st.lists(st.integers(1, 3), max_size=3),
    st.sampled_from(DTYPES),
    st.sampled_from("CF"),
)
def test_eigenvalues_are_squared_singular_values(channels, kernel, dtype, order):
    weight = np.asarray(heavy_tailed(*channels, *kernel, dtype=dtype), order=order)
    np.testing.assert_allclose(layer_of(weight).eigenvalues, svd_spectrum(weight), rtol=1e-6)


@pytest.mark.parametrize("shape", [(300_000, 32), (32, 300_000), (40_000, 16, 9), (16, 40_000, 9)])
@pytest.mark.parametrize("weakest", [1, 1e-9])
def test_matrices_of_several_blocks(shape, weakest):
    weight = heavy_tailed(*shape, dtype=np.float64)
    np.moveaxis(weight, int(np.argmin(shape[:2])), 0)[0] *= weakest
    np.testing.assert_allclose(layer_of(weight).eigenvalues, svd_spectrum(weight), rtol=1e-5)


@pytest.mark.parametrize("shape", [(24, 16, 3, 2), (8, 20, 5), (40, 1, 3, 3), (9, 12, 1, 1)])
def test_kernels_by_position_and_flattened(shape):
    weights = {"conv.weight": heavy_tailed(*shape), "dense": heavy_tailed(16, 16)}
    kernel, pooled = weights["conv.weight"], nv.analyze(weights)
    flat, slices = (nv.analyze(weights, conv=mode) for mode in ("flat", "slices"))
    expected = svd_spectrum(kernel.reshape(len(kernel), -1))
    np.testing.assert_allclose(flat.layers[0].eigenvalues, expected)
    positions = list(np.ndindex(shape[2:]))
    for position, layer in zip(positions, slices.layers[:-1], strict=True):
        assert layer.name == "conv:" + ",".join(map(str, position))
        expected = svd_spectrum(kernel[(..., *position)]) * len(positions) / 2
        np.testing.assert_allclose(layer.eigenvalues, expected)
    for result in flat, slices:
        assert result.layers[-1] == pooled.layers[-1]
        assert result.summary.parameters_covered == kernel.size + 256 == result.summary.parameters


@pytest.mark.parametrize("smallest", [1e-3, 2e-6, 5e-7, 1e-11])
def test_the_smallest_singular_value_is_resolved(smallest):
    layer = layer_of(with_singular_values(np.geomspace(1, smallest, 64), rows=100))
    assert layer.sv_min == pytest.approx(smallest, rel=1e-3, abs=0)
    assert (layer.matrix_rank, layer.rank_loss) == (64, 0)


@pytest.mark.parametrize("scale", [1e-6, 1e6, 1e-100, 1e100])
@pytest.mark.parametrize("shape", [(200, 80), (20, 20), (32, 16, 3, 3)])
def test_scale_does_not_change_alpha(shape, scale):
    weight = heavy_tailed(*shape, dtype=np.float64)
    plain, scaled = layer_of(weight), layer_of(weight * scale)
    assert scaled.alpha == pytest.approx(plain.alpha, rel=1e-9)
    shift = 2 * np.log10(scale) * plain.alpha
    assert scaled.log_alpha_norm == pytest.approx(plain.log_alpha_norm + shift)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(8, 8), (40, 16), (300, 300)])
@pytest.mark.parametrize("kind", ["zero", "identity", "orthogonal", "rank one", "NaN", "infinity"])
def test_a_degenerate_layer_gets_a_cause_and_stays_out_of_the_means(kind, shape, dtype, rng):
    weight, cause = {
        "zero": (np.zeros(shape), "zero matrix"),
        "identity": (np.eye(*shape), "flat spectrum"),
        "orthogonal": (0.7 * np.linalg.qr(rng.standard_normal(shape))[0], "flat spectrum"),
        "rank one": (np.outer(*(rng.standard_t(3, side) for side in shape)), "rank one"),
        "NaN": (np.where(np.eye(*shape, k=5), np.nan, 1), "non-finite"),
        "infinity": (np.where(np.eye(*shape, k=5), np.inf, 0), "non-finite"),
    }[kind]
    result = nv.analyze({"bad": weight.astype(dtype), "good": heavy_tailed(64, 64)})
    bad, good = result.layers
    assert (bad.alpha, bad.alpha_weighted, bad.status, bad.warning) == (None, None, "failed", "")
    assert (bad.verdict, bad.alpha_low, bad.noise_p) == ("unmeasurable", None, None)
    assert cause in bad.cause
    assert bad.cause in bad.explanation
    assert result.summary.alpha_mean == good.alpha
    assert result.summary.log_norm_mean == good.log_norm


@pytest.mark.parametrize("dtype", DTYPES)
def test_rounding_error_is_not_fitted_as_part_of_a_low_rank_spectrum(dtype):
    planted = np.arange(1, 25) ** -0.25
    weight = with_singular_values(np.pad(planted, (0, 232)), rows=256).astype(dtype)
    assert layer_of(weight).alpha == pytest.approx(min(full_scan(planted**2))[2], rel=0.01)
    assert layer_of(1e-6 * weight.astype(np.float64)).alpha == pytest.approx(layer_of(weight).alpha)


@pytest.mark.parametrize(
    ("alpha", "warning"), [(1.5, "over-trained"), (3, ""), (9, "under-trained")]
)
def test_warning(alpha, warning):
    quantiles = np.linspace(1, 0, 200, endpoint=False) ** (-1 / (alpha - 1))
    assert layer_of(with_singular_values(quantiles**0.5, rows=200)).warning == warning


@pytest.mark.parametrize(
    ("weight", "cause"),
    [
        (heavy_tailed(64, 2), "too small"),
        (heavy_tailed(64, 4) @ heavy_tailed(4, 64), "rank 4"),
        (heavy_tailed(64, 1, 3, 3), "depthwise"),
        (np.multiply.outer(heavy_tailed(32), heavy_tailed(16, 3, 3)), "rank one"),
        (with_singular_values(np.r_[np.ones(60), 0.1, 0.2], 64).astype(np.float32), "flat tail"),
        (1e200 * heavy_tailed(16, 16, dtype=np.float64), "range of float64"),
        (1e-200 * heavy_tailed(16, 16, dtype=np.float64), "range of float64"),
    ],
)
def test_other_causes(weight, cause):
    layer = layer_of(weight)
    assert layer.alpha is None
    assert cause in layer.cause


def test_a_tensor_that_cannot_be_read_does_not_end_the_run():
    class Unreadable(np.ndarray):
        def __getitem__(self, key):
            raise RuntimeError("device lost")

    weight = heavy_tailed(32, 32)
    result = nv.analyze({"a": weight.copy().view(Unreadable), "b": weight})
    assert "device lost" in result.layers[0].cause
    assert result.layers[1].alpha > 1
    assert result.summary.coverage == 0.5


def test_a_very_heavy_tail_is_no_alarm_in_a_table_of_positions(rng):
    walk = rng.standard_normal((512, 128)).cumsum(axis=0)
    dense, table = nv.analyze({"fc.weight": walk, "wpe.weight": walk.copy()}).layers
    assert dense.verdict == table.verdict == "over-trained"
    assert ["positions" in layer.explanation for layer in (dense, table)] == [False, True]
