"""Adapters as PEFT saves them, against PEFT's own updates and merges."""

import copy
import json
import tracemalloc

import numpy as np
import peft
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file, save_file
from support import heavy_tailed, names, reasons, svd_spectrum, tensors_in, weights_of
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel

import nnvitals as nv
from nnvitals.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MIXED = {"rank_pattern": {"up": 16}}
VARIANTS = [
    {},
    MIXED,
    MIXED | {"alpha_pattern": {"up": 3}},
    MIXED | {"alpha_pattern": {r"^blocks\.up": 3, "wide": 5}, "use_rslora": True},
]


def network():
    blocks = nn.ModuleDict({"up": nn.Linear(24, 40), "wide": nn.Linear(40, 24)})
    layers = {"embed": nn.Embedding(50, 24), "blocks": blocks, "conv": nn.Conv2d(24, 32, 3)}
    return nn.ModuleDict(layers | {"head": nn.Linear(24, 9)})


def trained(folder, base, targets=("embed", "up", "wide", "conv"), **options):
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules=list(targets), **{"r": 4, "lora_alpha": 12} | options)
    model = peft.get_peft_model(copy.deepcopy(base), config)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("options", VARIANTS)
def test_the_update_alone(tmp_path, options):
    model = trained(tmp_path, network(), **options).base_model.model
    result = nv.analyze(tmp_path)
    assert names(result.layers) == ["blocks.up", "blocks.wide", "conv", "embed"]
    assert tensors_in(result) == set(load_file(tmp_path / "adapter_model.safetensors"))
    for layer in result.layers:
        module = model.get_submodule(layer.name)
        assert layer.num_evals == module.r["default"] * layer.rf
        expected = svd_spectrum(module.get_delta_weight("default").detach())[-layer.num_evals :]
        np.testing.assert_allclose(layer.eigenvalues, expected, rtol=1e-4)
        shares = np.sqrt(expected) / np.sqrt(expected).sum()
        assert layer.effective_rank == pytest.approx(np.prod(shares**-shares), rel=1e-4)
        assert (layer.alpha, layer.cause[:8]) == (None, "low rank")
    assert "effective_rank" in str(result)


def check_merged(folder, model, base):
    sources = [weights_of(folder, base=base), weights_of(model)]
    merged = weights_of(model.merge_and_unload())
    for found in sources:
        assert list(found) == list(merged)
        for name, expected in merged.items():
            np.testing.assert_allclose(found[name], expected, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("dora", [False, True])
@pytest.mark.parametrize("options", [VARIANTS[0], VARIANTS[-1] | {"modules_to_save": ["head"]}])
def test_merged_with_its_base_and_live(tmp_path, options, dora):
    base = network()
    check_merged(tmp_path, trained(tmp_path, base, use_dora=dora, **options), base)


@pytest.mark.parametrize("dora", [False, True])
def test_a_base_that_keeps_its_inputs_first(tmp_path, dora):
    base = GPT2LMHeadModel(GPT2Config(n_embd=16, n_layer=1, n_head=2, vocab_size=30))
    check_merged(tmp_path, trained(tmp_path, base, ["c_attn", "c_proj"], use_dora=dora), base)


def test_the_command_takes_a_base(tmp_path):
    trained(tmp_path, base := network(), use_dora=True)
    torch.save(base.state_dict(), file := str(tmp_path / "base.pt"))
    alone = CliRunner().invoke(main, ["analyze", str(tmp_path)])
    assert (alone.exit_code, "--base" in alone.stderr) == (2, True)
    done = CliRunner().invoke(main, ["analyze", str(tmp_path), "--base", file, "--json"])
    schemes = [layer["scheme"] for layer in json.loads(done.stdout)["layers"]]
    assert schemes == ["dora merged"] * 4 + [None]


def test_the_wrong_base_and_other_kinds_of_adapter_are_refused(tmp_path):
    trained(tmp_path, network())
    with pytest.raises(nv.InputError, match="no weight of that name and shape"):
        nv.analyze(tmp_path, base={"blocks.up.weight": heavy_tailed(9, 9)})
    trained(tmp_path, network(), ["up"], init_lora_weights="pissa")
    with pytest.raises(nv.InputError, match="pissa"):
        nv.analyze(tmp_path)
    peft.get_peft_model(network(), peft.LoHaConfig(target_modules=["up"])).save_pretrained(tmp_path)
    with pytest.raises(nv.InputError, match="LOHA"):
        nv.analyze(tmp_path)


def test_factors_of_unknown_scale_are_skipped(tmp_path):
    trained(tmp_path, network())
    (tmp_path / "adapter_config.json").unlink()
    assert all("unknown scale" in reason for reason in reasons(nv.analyze(tmp_path)).values())


def test_the_product_is_never_formed_and_a_high_rank_is_fitted(tmp_path):
    up, down = heavy_tailed(20_000, 128), heavy_tailed(128, 20_000, seed=1)
    kohya = {"x.lora_up.weight": up, "x.lora_down.weight": down, "x.alpha": np.array(64.0)}
    save_file({name: torch.tensor(value) for name, value in kohya.items()}, tmp_path / "lora")
    tracemalloc.start()
    [layer] = nv.analyze(tmp_path / "lora").layers
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000**2
    expected = np.sort(np.linalg.eigvals((up.T @ up) @ (down @ down.T)).real) / 4
    np.testing.assert_allclose(layer.eigenvalues, expected, rtol=1e-4)
    assert layer.alpha == pytest.approx(nv.fit_power_law(layer.eigenvalues).alpha)
