"""Tensors that look like weights and are not, and weights that look like something else."""

import json

import numpy as np
import pytest
import torch
from support import heavy_tailed, names, reasons, weights_of
from torch import nn
from torch.nn.utils import parametrizations, prune

import nnvitals as nv

W = heavy_tailed(64, 32)


def test_a_keras_gru_has_both_kernels_and_a_second_optimizer_none(tmp_path):
    import keras

    model = keras.Sequential([keras.Input((5, 16)), keras.layers.GRU(12)])
    model.d_optimizer = keras.optimizers.Adam()
    model.d_optimizer.build(model.trainable_variables)
    model.save_weights(file := tmp_path / "m.weights.h5")
    for source in model, file:
        found = weights_of(source).values()
        for values, expected in zip(found, model.get_weights()[:2], strict=True):
            np.testing.assert_array_equal(values, expected)


def test_a_live_keras_model_includes_its_lora_update():
    import keras

    model = keras.Sequential([keras.Input((64,)), dense := keras.layers.Dense(32)])
    dense.enable_lora(2)
    for variable, values in zip(dense.weights, [W, W[0], W[:, :2], W[:2]], strict=True):
        variable.assign(values)
    np.testing.assert_allclose(*weights_of(model).values(), W + W[:, :2] @ W[:2], atol=1e-5)


def test_an_exported_program_is_refused_with_a_remedy_that_works(tmp_path):
    program = torch.export.export(nn.Sequential(nn.Linear(16, 16)), (torch.ones(16),))
    torch.export.save(program, file := tmp_path / "model.pt2")
    with pytest.raises(nv.InputError, match=r"torch\.export\.load"):
        nv.analyze(file)
    assert names(nv.analyze(torch.export.load(file).state_dict).layers) == ["0"]


def test_a_kernel_stored_outputs_first_as_in_flax_gpt2():
    assert names(nv.analyze({"c_fc": {"kernel": W, "bias": W[:, 0]}}).layers) == ["c_fc.kernel"]


@pytest.mark.parametrize(
    ("name", "stored", "expected"),
    [
        ("layer.0.rel_attn.q", W.reshape(64, 4, 8), W),
        ("layer.0.rel_attn.o", W.reshape(64, 4, 8), W),
        ("blk.0.attn_v_b.weight", W.reshape(32, 2, 32), W),
        ("blk.0.attn_k_b.weight", W.reshape(16, 4, 32).transpose(0, 2, 1), W),
    ],
)
def test_projections_by_head_are_not_convolutions(name, stored, expected):
    np.testing.assert_array_equal(*weights_of({name: stored}).values(), expected)


def test_an_unnamed_layer_norm_over_several_axes():
    model = nn.Sequential(nn.LayerNorm((16, 8, 8)), nn.LayerNorm((20, 30)), nn.Linear(30, 20))
    assert names(nv.analyze(model.state_dict()).layers) == ["2"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_chained_or_unknown_reparametrisations_are_skipped():
    model = nn.Sequential(*(nn.Linear(16, 16) for _ in range(3)))
    parametrizations.orthogonal(model[0])
    parametrizations.spectral_norm(parametrizations.weight_norm(model[1]))
    prune.l1_unstructured(nn.utils.weight_norm(model[2]), "weight_v", 0.5)
    assert not [layer for layer in nv.analyze(model.state_dict()).layers if layer.M > 1]


def test_averages_kept_as_flat_buffers():
    saved = {"state_dict": {"neck.fc.weight": W, "ema_neck_fc_weight": 2 * W}}
    np.testing.assert_array_equal(*weights_of(saved).values(), W)
    np.testing.assert_array_equal(weights_of(saved, weights="ema")["neck.fc"], 2 * W)


@pytest.mark.parametrize("extra", ["embed.base_layer.weight", "q.base_layer.bias"])
def test_an_adapter_saved_with_a_part_of_its_base_is_still_an_adapter(tmp_path, extra):
    shapes = {"q.lora_A.weight": (4, 24), "q.lora_B.weight": (24, 4)}
    shapes |= {"embed.lora_embedding_A": (4, 50), "embed.lora_embedding_B": (24, 4)}
    shapes[extra] = (24,) if extra.endswith("bias") else (50, 24)
    saved = {f"base_model.model.{name}": torch.randn(shape) for name, shape in shapes.items()}
    torch.save(saved, tmp_path / "adapter_model.bin")
    (tmp_path / "adapter_config.json").write_text(json.dumps({"lora_alpha": 8}))
    found = {layer.name: layer.scheme for layer in nv.analyze(tmp_path).layers}
    assert found == {"embed": "lora update", "q": "lora update"}


def test_a_dictionary_saved_with_numpy_save(tmp_path):
    np.save(tmp_path / "d.npy", {"w": W})
    assert "numpy.savez" in reasons(nv.analyze(tmp_path / "d.npy"))["d"]


def test_bilinear_forms_and_fixed_noise_in_a_state_dict():
    modules = {
        "score": nn.Bilinear(32, 32, 12),
        "arc_biaffine": nn.Bilinear(24, 9, 12),
        "filter": nn.Conv1d(32, 12, 9),
        "conv": nn.Conv1d(32, 12, 32),
    }
    result = nv.analyze(
        {**nn.ModuleDict(modules).state_dict(), "fixed_noise": torch.randn(64, 100)}
    )
    assert names(result.layers) == ["conv", "filter"]
