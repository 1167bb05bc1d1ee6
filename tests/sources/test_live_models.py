import copy
import warnings

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import heavy_tailed, names, reasons, svd_spectrum
from torch import nn
from torch.nn.utils import parametrizations

import nnvitals as nv


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.ModuleDict(
        {
            "embedding": nn.Embedding(50, 32),
            "dense": nn.Linear(32, 48),
            "conv1": nn.Conv1d(64, 128, 3),
            "conv1_long": nn.Conv1d(16, 24, 31, bias=False),
            "conv1_mono": nn.Conv1d(1, 512, 10),
            "conv2": nn.Conv2d(64, 32, 2),
            "conv3": nn.Conv3d(32, 32, 3),
            "up": nn.ConvTranspose2d(32, 16, 3),
            "lstm": nn.LSTM(32, 32, bidirectional=True, proj_size=16),
            "cell": nn.GRUCell(16, 16),
            "attention": nn.MultiheadAttention(32, 4, add_bias_kv=True),
            "norm": nn.LayerNorm((16, 16)),
            "bare_norm": nn.LayerNorm(16, elementwise_affine=False),
            "batch_norm": nn.BatchNorm1d(16),
        }
    )


def test_every_kind_of_layer_is_analysed_and_every_tensor_accounted_for(model):
    result = nv.analyze(model)
    stored = {name.removesuffix(".weight"): value for name, value in model.state_dict().items()}
    assert sorted(names(result.layers + result.skipped)) == sorted(stored)
    assert result.summary.parameters == sum(p.numel() for p in model.parameters())
    roles = [layer.role for layer in result.layers]
    assert {role: roles.count(role) for role in roles} == {
        "embedding": 1,
        "dense": 3,
        "conv": 6,
        "recurrent": 8,
    }
    assert [layer.name for layer in result.layers if not layer.alpha] == ["conv1_mono"]
    for layer in result.layers:
        np.testing.assert_allclose(layer.eigenvalues, svd_spectrum(stored[layer.name]), rtol=1e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_module_its_state_dict_and_its_file_agree(model, dtype, tmp_path):
    model.to(dtype)
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    live = nv.analyze(model)
    for other in nv.analyze(model.state_dict()), nv.analyze(tmp_path):
        assert (other.layers, other.summary) == (live.layers, live.summary)


def test_the_model_is_left_as_it_was(model):
    parametrizations.spectral_norm(model["dense"])  # reading its .weight would update buffers
    model.double()
    before, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    nv.analyze(model)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model.training
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_tied_weight_is_analysed_once():
    model = nn.ModuleDict({"tokens": nn.Embedding(50, 16), "lm_head": nn.Linear(16, 50, False)})
    model["lm_head"].weight = model["tokens"].weight
    arrays = {name: value.numpy() for name, value in model.state_dict().items()}
    for source in model, model.state_dict(), arrays:
        result = nv.analyze(source)
        assert names(result.layers) == ["tokens"]
        assert [(s.name, s.alias_of) for s in result.skipped] == [("lm_head", "tokens")]
        assert result.summary.parameters == 800
    assert nv.analyze(model).layers[0].role == "embedding"
    assert names(nv.analyze(model, include="lm_head").layers) == ["lm_head"]


def test_different_views_of_one_storage_are_not_aliases():
    fused = torch.tensor(heavy_tailed(32, 32))
    views = {"top": fused[:16], "bottom": fused[16:], "even": fused[::2], "left": fused.T[:16]}
    result = nv.analyze(views)
    assert len(result.layers) == 4
    for layer in result.layers:
        np.testing.assert_allclose(layer.eigenvalues, svd_spectrum(views[layer.name]))


def test_what_cannot_be_read_as_it_is_gets_a_reason():
    with warnings.catch_warnings(action="ignore"):
        quantised = torch.ao.nn.quantized.Linear(16, 16)
    model = nn.ModuleDict(
        {
            "meta": nn.Linear(16, 16, device="meta"),
            "lazy": nn.LazyLinear(16),
            "orthogonal": parametrizations.orthogonal(nn.Linear(16, 16)),
            "quantised": quantised,
            "bilinear": nn.Bilinear(8, 8, 16),
            "volume": nn.LayerNorm((16, 8, 8)),
            "relative_attention_bias": nn.Embedding(32, 12),
        }
    )
    model.register_buffer("table", torch.rand(16, 16), persistent=False)
    model.sparse = nn.Parameter(torch.eye(16).to_sparse())
    result = nv.analyze(model)
    assert not result.layers
    expected = {
        "meta": "meta device",
        "lazy": "not initialised",
        "orthogonal.parametrizations.weight.original": "reparametrised",
        "quantised": "quantised codes",
        "table": "buffer",
        "bilinear": "bilinear",
        "volume": "normalisation",
        "relative_attention_bias": "position table",
        "sparse": "sparse",
    }
    for name, reason in expected.items():
        assert reason in reasons(result)[name]


def test_a_nested_checkpoint_with_optimizer_state():
    layer = nn.Linear(16, 16)
    optimizer = torch.optim.Adam(layer.parameters())
    layer(torch.ones(16)).sum().backward()
    optimizer.step()
    result = nv.analyze({"model": layer.state_dict(), "adam": optimizer.state_dict(), "epoch": 3})
    assert names(result.layers) == ["model"]
    assert reasons(result)["adam.state.0.exp_avg"] == "optimizer state"
    assert reasons(result)["epoch"] == "not an array (int)"


def test_one_array_in_any_guise():
    weight = heavy_tailed(20, 12, dtype=np.float64)
    weight.flags.writeable = False
    expected = nv.analyze(weight).layers[0].alpha
    for same in weight.tolist(), weight.astype(">f8"), weight.T, nn.Parameter(torch.tensor(weight)):
        assert nv.analyze(same).layers[0].alpha == pytest.approx(expected)
