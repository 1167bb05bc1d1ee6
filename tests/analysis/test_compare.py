"""The numbers of a comparison, against a direct SVD."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from click.testing import CliRunner
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file
from support import heavy_tailed, names, reasons, with_singular_values

import nnvitals as nv
from nnvitals.cli import main
from nnvitals.spectra.leading import leading_vectors

BASE = "distilbert/distilbert-base-uncased"
TUNED = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def as_matrix(weight):
    weight = np.asarray(weight, float)
    return scipy.linalg.block_diag(*(weight[..., *i] for i in np.ndindex(weight.shape[2:])))


def direct(before, after, k=10):
    a, b = as_matrix(before), as_matrix(after)
    (ua, sa, va), (ub, sb, vb) = (np.linalg.svd(m, full_matrices=False) for m in (a, b))
    update = scipy.linalg.svdvals(b - a)
    shares = update[update > 0] / update.sum()
    # A sample in each row. CKA does not change when the features are rotated.
    x, y = (va.T * sa, vb.T * sb) if len(a) >= len(a.T) else (ua * sa, ub * sb)
    norm = np.linalg.norm
    return {
        "distance": norm(b - a) / norm(a),
        "update_rank": np.exp(-shares @ np.log(shares)),
        "update_stable_rank": (update @ update) / update[0] ** 2,
        "cka": norm(x.T @ y) ** 2 / norm(x.T @ x) / norm(y.T @ y),
        "overlap_left": norm(ua[:, :k].T @ ub[:, :k]) ** 2 / k,
        "overlap_right": norm(va[:k] @ vb[:k].T) ** 2 / k,
    }


def assert_direct(layer, before, after, tolerance=1e-6):
    for name, expected in direct(before, after, layer.directions).items():
        assert getattr(layer, name) == pytest.approx(expected, rel=tolerance), name


@pytest.mark.parametrize(
    "shape", [(40, 30), (30, 70), (64, 64), (500, 300), (210, 20_200), (24, 32, 3, 3), (6, 50)]
)
@pytest.mark.parametrize("size", [1e-9, 1])
def test_every_figure_matches_an_svd(shape, size):
    before = heavy_tailed(*shape, dtype=float)
    after = before + size * heavy_tailed(*shape, seed=1, dtype=float)
    [layer] = nv.compare(before, after).layers
    assert layer.directions == min(10, layer.after.num_evals // 2)
    assert_direct(layer, before, after)


@pytest.mark.parametrize("rank", [4, 200, 512])
@pytest.mark.parametrize("scale", [1, 1e-12])
def test_large_float32_layers_lose_nothing_that_is_shown(rank, scale, rng):
    before = scale * heavy_tailed(512, 600)
    update = rng.standard_normal((512, rank)) @ rng.standard_normal((rank, 600))
    after = before + (1e-4 * scale * update).astype(np.float32)
    assert_direct(nv.compare(before, after).layers[0], before, after, 1e-3 if rank < 512 else 2e-5)


@pytest.mark.parametrize("shape", [(300, 280), (600, 512)])
def test_both_sides_are_what_analyze_gives(shape):
    before, after = heavy_tailed(*shape), heavy_tailed(*shape, seed=1)
    [layer] = nv.compare(before, after).layers
    assert (layer.before, layer.after) == (*nv.analyze(before).layers, *nv.analyze(after).layers)
    assert layer.alpha_change == layer.after.alpha - layer.before.alpha


@pytest.mark.parametrize(
    "values",
    [
        np.linspace(1, 2, 400),
        np.geomspace(1e-6, 1e3, 400),
        np.r_[np.zeros(388), 1:13],
        np.r_[np.linspace(0, 1, 380), [5] * 14, [9] * 6],
    ],
)
def test_leading_vectors_of_awkward_spectra(values, rng):
    basis = np.linalg.qr(rng.standard_normal((400, 400)))[0]
    count = 20 if values[-1] == 9 else 10
    found = leading_vectors((basis * values) @ basis.T, values[::-1], count)
    assert np.linalg.norm(found @ basis[:, :-count]) < 1e-7
    np.testing.assert_allclose(found @ found.T, np.eye(count), atol=1e-10)


@settings(max_examples=30)
@given(exponent=st.integers(-100, 100), seed=st.integers(0, 99))
def test_scale_changes_nothing_and_order_only_the_distance(exponent, seed):
    a, b = (heavy_tailed(30, 24, seed=seed + i, dtype=float) for i in (0, 100))
    plain, scaled, back = (
        nv.compare(*pair).layers[0]
        for pair in [(a, b), (a * 10.0**exponent, b * 10.0**exponent), (b, a)]
    )
    assert scaled.distance == pytest.approx(plain.distance)
    for name in "cka", "overlap", "update_rank", "alpha_margin":
        assert getattr(scaled, name) == pytest.approx(getattr(plain, name), rel=1e-4)
        assert getattr(back, name) == pytest.approx(getattr(plain, name))


def test_an_update_of_low_rank_has_that_rank():
    before = heavy_tailed(300, 200, dtype=float)
    update = with_singular_values(np.r_[np.ones(4), np.zeros(196)], 300)
    assert nv.compare(before, before + 1e-3 * update).layers[0].update_rank == pytest.approx(4)


def test_alpha_changes_only_when_the_tail_does():
    def planted(alpha, seed):
        tail = ((np.arange(256) + 0.5) / 256) ** (-0.5 / (alpha - 1))
        return np.random.default_rng(seed).standard_normal((1024, 256)) * tail

    before = {str(i): planted(4, i) for i in range(20)}
    same = nv.compare(before, {str(i): planted(4, 50 + i) for i in range(20)}).summary
    heavier = nv.compare(before, {str(i): planted(2.5, 50 + i) for i in range(20)}).summary
    assert same.alphas_rose + same.alphas_fell <= 4
    assert (heavier.alphas_rose, heavier.alphas_fell) == (0, 20)


def test_a_model_is_unchanged_from_itself():
    model = {"a": heavy_tailed(40, 30), "b": np.eye(20), "c": np.zeros((9, 9))}
    result = nv.compare(model, {name: value.astype(float) for name, value in model.items()})
    assert [(one.changed, one.distance, one.cka, one.overlap) for one in result.layers] == [
        (False, 0, 1, 1)
    ] * 3
    assert (result.summary.distance, result.layers[0].significant) == (0, False)
    assert "3 layers paired; 3 unchanged" in str(result)


def test_a_change_in_the_last_weight_is_seen():
    before = heavy_tailed(140_000, 32)
    after = before.copy()
    after[-1, -1] = np.nextafter(after[-1, -1], 9)
    [layer] = nv.compare(before, after).layers
    assert (layer.changed, layer.update_rank) == (True, pytest.approx(1))
    assert 0 < layer.distance < 1e-9


def test_the_whole_distance_counts_every_weight_once():
    before = {"conv.weight": heavy_tailed(16, 16, 3, 3), "fc": heavy_tailed(40, 30)}
    after = {**before, "conv.weight": 2 * before["conv.weight"]}
    sizes = [np.linalg.norm(value.astype(float)) for value in before.values()]
    for conv in "pooled", "slices", "flat":
        distance = nv.compare(before, after, conv=conv).summary.distance
        assert distance == pytest.approx(sizes[0] / np.hypot(*sizes))


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        (np.zeros((20, 20)), heavy_tailed(20, 20), "zero before"),
        (heavy_tailed(20, 20), np.zeros((20, 20)), "zero after"),
        (heavy_tailed(20, 20), np.full((20, 20), np.inf), "non-finite"),
        (np.eye(20), heavy_tailed(20, 20), "no leading directions"),
    ],
)
def test_what_cannot_be_measured_has_a_cause_and_still_saves(before, after, cause, tmp_path):
    result = nv.compare(before, after)
    [layer] = result.layers
    assert cause in layer.cause
    assert cause in str(result)
    assert layer.overlap is None
    assert layer.before.alpha or layer.after.alpha
    nv.save(result, tmp_path / "a.json")
    assert nv.load(tmp_path / "a.json") == result


def test_memory_follows_the_layers_in_work(tmp_path):
    def peak(layers):
        for seed in 0, 1:
            model = {str(i): heavy_tailed(2048, 64, seed=seed) + i for i in range(layers)}
            save_file(model, tmp_path / f"{seed}.safetensors")
        tracemalloc.start()
        nv.compare(tmp_path / "0.safetensors", tmp_path / "1.safetensors", workers=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(40) < 1.3 * peak(2)


def test_distilbert_and_its_fine_tune():
    before, after = (load_file(hf_hub_download(m, "model.safetensors")) for m in (BASE, TUNED))
    result = nv.compare(BASE, TUNED)
    shared = {name for name in before.keys() & after.keys() if before[name].ndim == 2}
    assert {layer.name + ".weight" for layer in result.layers} == shared
    assert names(result.unpaired) == ["vocab_transform", "classifier", "pre_classifier"]
    for layer in result.layers[::13]:
        assert_direct(layer, before[layer.name + ".weight"], after[layer.name + ".weight"], 1e-4)


class TestUpdate:
    @pytest.mark.parametrize("size", [1e-12, 1e-4, 1])
    def test_it_is_the_difference_however_small(self, size):
        base = heavy_tailed(90, 60, dtype=float)
        tuned = base + size * heavy_tailed(90, 60, seed=1, dtype=float)
        [layer] = nv.analyze(tuned, base=base).layers
        np.testing.assert_allclose(layer.eigenvalues, scipy.linalg.svdvals(tuned - base)[::-1] ** 2)
        assert layer.alpha == pytest.approx(
            nv.analyze(heavy_tailed(90, 60, seed=1)).layers[0].alpha, rel=1e-2
        )

    def test_every_layer_is_accounted_for(self):
        w = heavy_tailed(40, 30)
        base = {"frozen": w, "tuned": w + 1, "grown": w + 2, "old": w + 3, "other": w + 4}
        tuned = {
            "frozen": w,
            "tuned": 2 * w + 1,
            "grown": heavy_tailed(41, 30),
            "new": w + 5,
            "other": w + 6,
        }
        result = nv.analyze({"net": tuned}, base=base, exclude="other")
        frozen, moved = result.layers
        assert (frozen.verdict, frozen.status, frozen.alpha) == ("unchanged", "unchanged", None)
        assert moved.alpha == pytest.approx(nv.analyze(w).layers[0].alpha, rel=1e-4)
        assert set(reasons(result)) == {"net.grown", "net.new", "net.other"}
        assert "Only in the base: old." in result.notes
        assert result.summary.verdicts["unchanged"] == 1

    def test_the_wrong_base_is_refused(self):
        with pytest.raises(nv.InputError, match="share no layer"):
            nv.analyze({"a": np.eye(9)}, base={"b": np.eye(9)})


def test_the_command_prints_and_saves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    w, name = heavy_tailed(40, 30), "=fc\x1b[2J"
    save_file({name: w, "grown": w, "old": w}, "a.safetensors")
    save_file({name: 1.5 * w, "grown": w[:9], "new": w}, "b.safetensors")
    command = ["compare", "a.safetensors", "b.safetensors", "-q"]
    done = CliRunner().invoke(main, [*command, "-o", "c.json", "-o", "c.csv"])
    assert "\x1b" not in done.stdout
    for line in "grown (40x30 -> 9x30)", "old (only before)", "moved by 50%":
        assert line in done.stdout
    loaded = nv.load("c.json")
    assert loaded == nv.compare("a.safetensors", "b.safetensors")
    np.testing.assert_allclose(
        loaded.layers[0].update_eigenvalues, loaded.layers[0].before.eigenvalues / 4, rtol=1e-5
    )
    table = pd.read_csv("c.csv")
    assert list(table.pairing) == ["paired", "reshaped", "unpaired", "unpaired"]
    assert list(table.columns) == list(loaded.to_pandas().columns)
    assert table.name[0].startswith("'=")
    renamed = CliRunner().invoke(main, [*command, "--json", "--rename", "old=new"])
    assert json.loads(renamed.stdout)["unpaired"] == []
    for bad in ["--rename", "old"], ["--directions", "0"], ["--include", "nothing"]:
        assert CliRunner().invoke(main, command + bad).exit_code == 2
