"""Smoothing, and removing traps."""

import copy
import os
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import heavy_tailed, write_shards
from torch import nn

import nnvitals as nv


def truncated(weight, rank):
    slices = np.moveaxis(np.asarray(weight, float), (0, 1), (-2, -1))
    u, s, v = np.linalg.svd(slices, full_matrices=False)
    best = (u[..., :rank] * s[..., None, :rank]) @ v[..., :rank, :]
    return np.moveaxis(best, (-2, -1), (0, 1))


def traps(weight):
    return nv.analyze(weight, extras="shuffle").layers[0].extras["correlation_traps"]


@settings(max_examples=40)
@given(rows=st.integers(6, 40), columns=st.integers(6, 40), rank=st.integers(1, 5))
def test_smoothing_is_the_truncated_svd(rows, columns, rank):
    weight = heavy_tailed(rows, columns, dtype=float)
    edited = nv.smooth(weight, keep=rank)
    np.testing.assert_allclose(edited.weights, truncated(weight, rank), atol=1e-10)
    [layer] = edited.layers
    assert layer.removed == min(rows, columns) - rank
    assert layer.distance == pytest.approx(
        np.linalg.norm(edited.weights - weight) / np.linalg.norm(weight)
    )


def test_each_rule_keeps_what_analyze_counts():
    weight = heavy_tailed(120, 80, dtype=float)
    [layer] = nv.analyze(weight, extras="detx").layers
    counts = {
        "detx": layer.extras["detX_num"],
        "tail": layer.num_pl_spikes,
        "spikes": layer.mp_spikes,
    }
    for keep, rank in {**counts, 0.25: 20, 1.0: 80}.items():
        assert np.linalg.matrix_rank(nv.smooth(weight, keep=keep).weights) == rank


def test_kernels_and_stacks_go_back_in_their_own_layout():
    conv, experts = heavy_tailed(16, 24, 3, 3), heavy_tailed(3, 40, 30)
    model = {"a.weight": conv, "conv.kernel": conv.transpose(2, 3, 1, 0), "experts.up": experts}
    new = nv.smooth(model, keep=18, exclude="experts.up.1").weights
    np.testing.assert_allclose(new["a.weight"], truncated(conv, 2), atol=1e-6)
    np.testing.assert_array_equal(new["conv.kernel"], new["a.weight"].transpose(2, 3, 1, 0))
    expected = [truncated(experts[0], 18), experts[1], truncated(experts[2], 18)]
    np.testing.assert_allclose(new["experts.up"], expected, atol=1e-6)


def test_layers_that_would_be_ruined_or_cannot_be_read_are_left_alone(rng):
    model = {
        "noise": rng.standard_normal((90, 60)),
        "nan": np.full((20, 20), np.nan),
        "zero": np.zeros((20, 20)),
        "wte": heavy_tailed(90, 60),
    }
    for edited in nv.smooth(model, keep="spikes"), nv.remove_traps(model):
        assert all(layer.cause for layer in edited.layers)
        assert str(edited).startswith("Edited 0 of 4 layers")
        np.testing.assert_equal(edited.weights, model)
    assert nv.smooth(model, keep=3, include="wte").layers[0].removed == 57


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_a_live_model_is_only_read_and_the_result_loads_into_it(dtype):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(30, 30), nn.BatchNorm1d(30), nn.Linear(30, 30)).to(dtype)
    model[2].weight = model[0].weight
    model.register_buffer("mask", torch.ones(3), persistent=False)
    original = copy.deepcopy(model.state_dict())
    new = nv.smooth(model, keep=4).weights
    assert {k: (v.dtype, v.shape) for k, v in new.items()} == {
        k: (v.dtype, v.shape) for k, v in original.items()
    }
    expected = torch.tensor(truncated(original["0.weight"].double(), 4)).to(dtype)
    torch.testing.assert_close(new["2.weight"], expected)
    new["0.bias"] += 1
    torch.testing.assert_close(model.state_dict(), original, rtol=0, atol=0)
    model.load_state_dict(new)


def test_a_file_keeps_every_type_and_every_other_tensor(tmp_path):
    weight = torch.tensor(heavy_tailed(40, 30))
    tensors = {
        "flags": torch.tensor([True, False, True]),
        "a.weight": weight.bfloat16(),
        "b.weight": weight.double(),
        "codes.weight": (100 * weight).to(torch.int8),
        "small": torch.ones(3).to(torch.float8_e4m3fn),
        "empty": torch.zeros(0, 4),
        "count": torch.tensor(7),
    }
    save_file(tensors, source := tmp_path / "in.safetensors")
    content, output = source.read_bytes(), tmp_path / "out.safetensors"
    assert nv.smooth(source, keep=5, output=output).weights is None
    written = load_file(output)
    assert safe_open(output, "pt").metadata() == {"format": "pt"}
    for name in "a.weight", "b.weight":
        expected = torch.tensor(truncated(tensors[name].double(), 5)).to(tensors.pop(name).dtype)
        torch.testing.assert_close(written.pop(name), expected)
    torch.testing.assert_close(written, tensors, rtol=0, atol=0)
    assert source.read_bytes() == content
    assert nv.smooth(source, keep=5).weights["a.weight"].dtype == ml_dtypes.bfloat16


def test_a_training_checkpoint_gives_its_model(tmp_path):
    model = nn.Sequential(nn.Linear(20, 20))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(20)).sum().backward()
    optimizer.step()
    torch.save(
        {"model": model.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "a.pt"
    )
    nv.smooth(tmp_path / "a.pt", keep=3, output=tmp_path / "b.safetensors")
    model.load_state_dict(load_file(tmp_path / "b.safetensors"))
    assert torch.linalg.matrix_rank(model[0].weight) == 3


def test_nothing_is_ever_overwritten(tmp_path, monkeypatch):
    save_file({"fc": torch.randn(20, 20)}, source := tmp_path / "in.safetensors")
    (link := tmp_path / "link.safetensors").symlink_to(source)
    for output in source, link:
        with pytest.raises(nv.InputError, match="never overwritten"):
            nv.smooth(tmp_path / "in.safetensors", output=output)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(nv.StorageError, match="No space"):
        nv.smooth(source, output=tmp_path / "new.safetensors")
    assert sorted(tmp_path.iterdir()) == [source, link]


def test_writing_holds_only_the_layers_in_work(tmp_path):
    def peak(count):
        (folder := tmp_path / str(count)).mkdir()
        write_shards(
            folder, {f"{i}.safetensors": {str(i): heavy_tailed(2048, 64)} for i in range(count)}
        )
        tracemalloc.start()
        nv.smooth(folder, keep=3, output=tmp_path / f"{count}.safetensors", workers=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(30) < 1.3 * peak(2)


@pytest.mark.parametrize("keep", [0, -1, 1.5, "most", None, [3]])
def test_a_bad_rule(keep):
    with pytest.raises(nv.InputError, match="keep must be"):
        nv.smooth(np.eye(9), keep=keep)


@pytest.mark.parametrize("shape", [(300, 200), (100, 400), (64, 64, 3, 3)])
@pytest.mark.parametrize("mean", [0, 0.1])
def test_planted_traps_go_and_the_learned_part_stays(shape, mean, rng):
    learned = np.outer(rng.choice([-1, 1], shape[0]), rng.choice([-1, 1], np.prod(shape[1:])))
    clean = (rng.standard_normal(shape) + 0.5 * learned.reshape(shape) + mean).astype(np.float32)
    spoiled, places = clean.copy(), rng.choice(clean.size, 3, replace=False)
    spoiled.flat[places] = 60, -45, 80
    edited = nv.remove_traps(spoiled)
    assert edited.layers[0].removed == 3
    assert set(np.flatnonzero(edited.weights != spoiled)) == set(places)
    assert np.abs(edited.weights).max() < 1.1 * np.abs(clean).max()
    assert (traps(spoiled - mean), traps(edited.weights - mean)) == (3, 0)
    assert edited.weights.dtype == np.float32


def test_heavy_tailed_entries_lose_their_traps():
    weight = heavy_tailed(400, 300)
    edited = nv.remove_traps(weight)
    assert traps(weight) > 3
    assert traps(edited.weights) == 0
    assert np.mean(edited.weights != weight) < 0.01


@pytest.mark.parametrize("keep", [True, np.array([1, 2])])
def test_keep_is_one_number(keep):
    with pytest.raises(nv.InputError, match="keep must be"):
        nv.smooth(np.eye(9), keep=keep)
