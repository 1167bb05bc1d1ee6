"""Each route to a spectrum, against SciPy's SVD in float64."""

from dataclasses import asdict

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import svdvals
from scipy.optimize import brentq
from scipy.stats import ortho_group

import nnvitals as nv
from nnvitals.analysis.layer import measure_layer
from nnvitals.sources.decoding.numbers import widen
from nnvitals.sources.inventory import take_inventory
from nnvitals.sources.options import source_options
from nnvitals.spectra.fits.mle import closest_tail, closest_tail_leads
from nnvitals.spectra.solvers import band
from nnvitals.spectra.solvers.device import device_spectrum
from nnvitals.spectra.solvers.single import single_spectrum
from nnvitals.spectra.solvers.smallest import bounded_eigenvalues

SIZE = 512


def with_singular_values(values, rows=SIZE, dtype=np.float32):
    rng = np.random.default_rng(0)
    left = np.linalg.qr(rng.standard_normal((rows, len(values))))[0]
    return ((left * values) @ ortho_group.rvs(len(values), random_state=rng)).astype(dtype)


def trained(rows=SIZE, smallest=None, seed=0):
    values = svdvals(np.random.default_rng(seed).standard_t(4, (rows, SIZE))) / 30
    values[-1] = values[-1] if smallest is None else smallest * values[0]
    return with_singular_values(values, rows)


def in_single(weights):
    return single_spectrum(lambda: [weights[None]])


def assert_same_columns(layer, expected, tolerance):
    for column, value in asdict(expected).items():
        if isinstance(value, float):
            loose = 1e-3 if column == "sv_min" else tolerance
            assert getattr(layer, column) == pytest.approx(value, rel=loose, abs=1e-12), column
        elif column not in ("eigenvalues", "dtype"):
            assert getattr(layer, column) == value, column


@settings(max_examples=30)
@given(
    size=st.integers(50, 700),
    dtype=st.sampled_from([np.float32, np.float64]),
    two_stages_from=st.sampled_from([0, 1000]),
)
def test_a_band_has_the_eigenvalues_and_the_inverse(size, dtype, two_stages_from):
    rng = np.random.default_rng(size)
    weights, columns = rng.standard_normal((size, size)), rng.standard_normal((size, 3))
    gram, eps = weights.T @ weights, np.finfo(dtype).eps
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(band, "TWO_STAGES_FROM", two_stages_from)
        reduced = band.Band(gram.astype(dtype))
    expected = svdvals(weights)[::-1] ** 2
    np.testing.assert_allclose(reduced.eigenvalues(), expected, 0, 100 * eps * expected[-1])
    solved = reduced.rotate(reduced.inverse(-size)(reduced.rotate(columns, back=True)))
    np.testing.assert_allclose(gram @ solved + size * solved, columns, 0, 1000 * eps)
    assert reduced.inverse(size) is None


@settings(max_examples=60)
@given(
    exponents=st.lists(st.floats(-12, -2), min_size=1, max_size=8),
    rows=st.sampled_from([128, 400]),
    dtype=st.sampled_from([np.float32, np.float64]),
    scale=st.sampled_from([1e-5, 1, 1e5]),
)
def test_small_eigenvalues_lie_within_their_bounds(exponents, rows, dtype, scale):
    values = np.append(np.linspace(3, 0.1, 128 - len(exponents)), np.power(10.0, exponents))
    weights = with_singular_values(scale * values, rows, dtype)
    exact = svdvals(weights.astype(float))[::-1]
    if found := bounded_eigenvalues(weights.T @ weights, lambda: [weights[None]]):
        values, errors = found
        assert (np.abs(values - exact**2) <= errors + 1e-14 * scale * exact).all()
        assert np.sqrt(values[0]) == pytest.approx(exact[0], rel=1e-3, abs=1e-14 * scale)
    else:
        assert dtype == np.float32
        assert exact[0] < 1e-5 * scale


@pytest.mark.parametrize("rows", [200, 900])
@pytest.mark.parametrize("lost", [1, 12, 120])
@pytest.mark.parametrize("kind", ["dead", "repeated"])
def test_a_lost_rank_is_counted(rng, rows, lost, kind):
    weights = rng.standard_t(4, (rows, 200))
    weights[:, -lost:] = 0 if kind == "dead" else weights[:, np.arange(lost) % 50]
    (layer,) = nv.analyze(weights).layers
    assert (layer.matrix_rank, layer.rank_loss) == (200 - lost, lost)
    np.testing.assert_allclose(layer.eigenvalues[::-1], svdvals(weights) ** 2, 1e-6, 1e-20)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("shape", "count"), [((768, 256), 4), ((768, 768), 2)])
def test_constant_columns_lose_rank_though_they_round_one_way(shape, count, seed):
    rng = np.random.default_rng(seed)
    weights = (rng.standard_t(3, shape) / 50).astype(np.float32)
    weights[:, :count] = rng.uniform(0.5, 2, count)
    assert nv.analyze(weights).layers[0].rank_loss == count - 1


def test_a_kernel_with_masked_positions_has_eigenvectors(rng):
    kernel = rng.standard_t(3, (64, 32, 3, 3))
    kernel[:, :, 2] = 0
    (layer,) = nv.analyze({"conv.weight": kernel}, extras="vectors").layers
    assert layer.extras["vectors_cause"] is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_float16_is_widened_exactly(dtype):
    codes = np.arange(6 << 16).astype(np.uint16).view(np.float16).reshape(2, 384, 512)[:, ::-1]
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(widen(codes, dtype), codes.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("rows", "smallest"), [(SIZE, None), (SIZE, 1e-5), (3000, None), (3000, 1e-5)]
)
def test_float32_changes_no_reported_number(rows, smallest):
    weights = trained(rows, smallest)
    assert in_single(weights)
    (quick,), (exact,) = (nv.analyze(w).layers for w in (weights, weights.astype(float)))
    assert_same_columns(quick, exact, 1e-4)
    assert quick.sv_min == pytest.approx(svdvals(weights.astype(float))[-1], rel=5e-4)


def spoiled(kind):
    weights = trained()
    if kind in ("tiny", "huge"):
        return weights * np.float32(1e-25 if kind == "tiny" else 1e25)
    if kind == "near the weak threshold":
        return weights * np.float32(1e-3 / svdvals(weights.astype(float))[100])
    if kind == "mostly equal":
        return with_singular_values(np.maximum(1, np.arange(SIZE) - SIZE + 6.0))
    if kind == "low rank":
        return weights[:, :20] @ weights[:20]
    weights[:, 3] = {"dead unit": 0, "NaN": np.nan}[kind]
    return weights


@pytest.mark.parametrize(
    "kind",
    ["tiny", "huge", "near the weak threshold", "low rank", "mostly equal", "dead unit", "NaN"],
)
def test_what_float32_cannot_settle_goes_to_float64(kind):
    weights = spoiled(kind)
    assert in_single(weights) is None
    (found,), (exact,) = (nv.analyze(w).layers for w in (weights, weights.astype(float)))
    assert_same_columns(found, exact, 1e-12)


def test_a_close_call_between_two_tails_is_noticed():
    first, second = (np.sort(np.random.default_rng(s).exponential(size=200)) for s in (0, 1))

    def mixed(share):
        return first + share * (second - first)

    start = closest_tail(first).start
    switch = brentq(lambda share: (closest_tail(mixed(share)).start == start) - 0.5, 0, 1)
    assert closest_tail_leads(first, 1e-7)
    assert not closest_tail_leads(mixed(switch), 1e-7)


def test_a_large_layer_is_the_same_for_any_number_of_workers(monkeypatch):
    monkeypatch.setattr(band, "TWO_STAGES_FROM", SIZE)
    weights = np.random.default_rng(0).standard_normal((80_000, SIZE), np.float32)
    one, four = (nv.analyze(weights, workers=count).layers[0] for count in (1, 4))
    np.testing.assert_array_equal(one.eigenvalues, four.eigenvalues)
    np.testing.assert_allclose(one.eigenvalues[::-1], svdvals(weights.astype(float)) ** 2, 1e-5)


@pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_torch_gives_the_numbers_of_numpy(rng, device, dtype):
    arrays = {
        "tall": rng.standard_t(4, (80_000, 64)),
        "wide": rng.standard_t(4, (48, 200)),
        "conv": rng.standard_t(4, (32, 16, 3, 3)),
        "dead": rng.standard_t(4, (90, 40)) * (np.arange(40) > 0),
        "nan": np.full((20, 20), np.nan),
        "zero": np.zeros((20, 20)),
    }
    arrays = {name: array.astype(dtype)[::-1] for name, array in arrays.items()}
    for matrix in take_inventory(arrays, source_options()).matrices:
        assert matrix.name == "nan" or device_spectrum(matrix.blocks, device)
        assert_same_columns(measure_layer(matrix, device=device), measure_layer(matrix), 1e-6)


@pytest.mark.parametrize(
    ("device", "message"), [("tpu", "unknown device"), ("cuda:99", "CUDA GPU")]
)
def test_a_device_that_is_not_there(device, message):
    with pytest.raises(nv.InputError, match=message):
        nv.analyze(np.eye(9), device=device)
