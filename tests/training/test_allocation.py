"""TempBalance, AlphaDecay and AlphaPruning."""

import io
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import heavy_tailed, svd_spectrum, with_singular_values
from torch import nn
from torch.optim import lr_scheduler

import nnvitals as nv
from nnvitals.training.tempbalance import TempBalance


def hill(weight):
    tail = (values := svd_spectrum(weight))[len(values) // 2 :]
    return 1 + len(tail) / np.log(tail / tail[0]).sum()


def planted(alpha, rows=64):
    return with_singular_values(((np.arange(64) + 0.5) / 64) ** (-0.5 / (alpha - 1)), rows)


def network():
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(64, 64, dtype=torch.float64) for _ in range(5)))
    for layer, alpha in zip(model, (9, 2, 3, 5, 1.8), strict=True):
        layer.weight.data = torch.tensor(planted(alpha) / np.linalg.norm(planted(alpha), 2))
    return model


def rates_used(model, optimizer):
    """Plain SGD on gradients of 1 moves each weight by its rate."""
    before = [layer.bias.detach().clone() for layer in model]
    for layer in model:
        layer.bias.grad = torch.ones_like(layer.bias)
    optimizer.step()
    return [(old - layer.bias)[0].item() for old, layer in zip(before, model, strict=True)]


SCHEDULES = {
    "cosine": lambda o: lr_scheduler.CosineAnnealingLR(o, 6, eta_min=0.02),
    "lambda": lambda o: lr_scheduler.LambdaLR(o, lambda step: step / 5),
    "step": lambda o: lr_scheduler.StepLR(o, 2),
    "one cycle": lambda o: lr_scheduler.OneCycleLR(o, 0.5, 9, cycle_momentum=False),
    "cyclic": lambda o: lr_scheduler.CyclicLR(o, 0.01, 0.3, 2, cycle_momentum=False),
    "warm-up": lambda o: lr_scheduler.SequentialLR(
        o, [lr_scheduler.LinearLR(o, 0.1, total_iters=2), lr_scheduler.ExponentialLR(o, 0.5)], [2]
    ),
}


@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
@pytest.mark.parametrize("balance_first", [True, False])
def test_the_published_factors_multiply_any_schedule(schedule, balance_first):
    model, plain = network(), torch.optim.SGD([nn.Parameter(torch.zeros(1))], lr=0.1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    balance = TempBalance(optimizer, model)
    both = [balance, schedule(optimizer)][:: 1 if balance_first else -1]
    chained, alone = lr_scheduler.ChainedScheduler(both), schedule(plain)
    alphas = np.array([hill(layer.weight.detach()) for layer in model[1:4]])
    factors = np.r_[1, 0.5 + (alphas - alphas.min()) / np.ptp(alphas), 1]
    for _ in range(5):
        expected = pytest.approx(list(factors * alone.get_last_lr()[0]), abs=1e-12)
        assert balance.get_last_lr() == expected
        assert rates_used(model, optimizer) == expected
        plain.step()
        alone.step()
        chained.step()


def test_a_plateau_scheduler_and_a_second_tempbalance():
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    TempBalance(optimizer, model)
    plateau = lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
    balance = TempBalance(optimizer, model, low=0.2, high=2)
    for loss in 1, 2:
        plateau.step(loss)
    assert rates_used(model, optimizer) == pytest.approx(
        [0.1 * k for k in balance.factors.values()]
    )
    assert (balance.factors["1"], balance.factors["3"]) == (0.2, 2)


def test_a_resumed_run_is_the_same_bit_for_bit():
    def start():
        model = network()
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
        balance = TempBalance(optimizer, model, every=3)
        return model, optimizer, balance, lr_scheduler.CosineAnnealingLR(optimizer, 9)

    def run(parts, steps):
        for _ in range(steps):
            parts[1].zero_grad()
            (parts[0](torch.eye(64, dtype=torch.float64)) - 1).square().mean().backward()
            for part in parts[1:]:
                part.step()
        return parts

    whole, first, resumed, file = run(start(), 8), run(start(), 4), start(), io.BytesIO()
    assert whole[2].factors != first[2].factors != resumed[2].factors
    torch.save([part.state_dict() for part in first], file)
    file.seek(0)
    for part, state in zip(resumed, torch.load(file, weights_only=True), strict=True):
        part.load_state_dict(state)
    torch.testing.assert_close(
        run(resumed, 4)[0].state_dict(), whole[0].state_dict(), rtol=0, atol=0
    )


def test_layers_without_a_usable_alpha_are_neutral_and_set_no_range():
    model = network()
    odd = [nn.Linear(64, 1), nn.Linear(64, 2), *(nn.Linear(64, 64) for _ in range(4))]
    for layer in odd[2:4]:
        nn.init.orthogonal_(layer.weight)
    odd[3].weight.data += 1e-3 * torch.randn(64, 64)
    nn.init.constant_(odd[4].weight, float("nan"))
    odd[5].weight.data = torch.tensor(planted(12))
    odd[5].requires_grad_(False)
    mixed = nn.Sequential(*model[:4], *odd, model[4])
    factors = TempBalance(torch.optim.SGD(mixed.parameters()), mixed).factors
    expected = TempBalance(torch.optim.SGD(model.parameters()), model).factors
    assert list(factors.values()) == [*expected.values(), 1, 1, 1, 1, 1, 1]


def test_groups_keep_their_settings_and_batch_norm_follows_its_convolution():
    model = nn.Sequential(nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.LayerNorm(8), nn.Linear(8, 8))
    named = list(model.named_parameters())
    groups = [
        {"params": [item for item in named if item[1].ndim > 1]},
        {"params": [item for item in named if item[1].ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.1)
    nv.group_by_layer(optimizer, model)
    assert [(g["layer"], g["weight_decay"], g["param_names"]) for g in optimizer.param_groups] == [
        ("0", 0.1, ["0.weight"]),
        ("3", 0.1, ["3.weight"]),
        ("0", 0, ["0.bias", "1.weight", "1.bias"]),
        (None, 0, ["2.weight", "2.bias"]),
        ("3", 0, ["3.bias"]),
    ]


def test_mistakes_are_named():
    model = network()
    optimizer = torch.optim.SGD(model.parameters())
    with pytest.raises(nv.InputTypeError, match="optimiser, then the model"):
        TempBalance(model, optimizer)
    with pytest.raises(nv.InputError, match="trains no layer"):
        TempBalance(optimizer, network())
    with pytest.raises(nv.InputError, match="low must not exceed"):
        TempBalance(optimizer, model, low=2)
    lr_scheduler.StepLR(optimizer, 1)
    with pytest.raises(nv.InputError, match="before the other schedulers"):
        TempBalance(optimizer, model)
    assert len(optimizer.param_groups) == 1
    with pytest.raises(nv.InputError, match="below 1"):
        nv.allocate_sparsity(model, 70)


@pytest.fixture(scope="module")
def blocks():
    alphas = {"h.0.a": 2, "h.0.b": 3, "h.1.a": 4, "h.2.a": 5, "h.2.b": 7}
    weights = {name: planted(alpha, 32 * int(alpha)) for name, alpha in alphas.items()}
    return weights | {"h.1.flat": np.eye(64), "wte": heavy_tailed(99, 64)}


def test_decay_follows_the_published_map(blocks):
    decay = nv.allocate_decay(blocks, 0.3)
    assert (decay.pop("h.1.flat"), decay.pop("wte")) == (0.3, 0.3)
    alphas = np.array([hill(blocks[name]) for name in decay])
    assert list(decay.values()) == pytest.approx(
        0.2 + 0.7 * (alphas - alphas.min()) / np.ptp(alphas)
    )
    assert nv.allocate_decay({"only": planted(3)}, 0.3) == {"only": 0.3}


def test_sparsity_follows_the_published_map(blocks):
    shares = nv.allocate_sparsity(blocks, 0.5)
    peak = {one.name: one.extras["alpha_peak"] for one in nv.analyze(blocks, extras="peak").layers}
    q = np.array([peak["h.0.a"] + peak["h.0.b"], 2 * peak["h.1.a"], peak["h.2.a"] + peak["h.2.b"]])
    ratios, sizes = 0.7 + 0.6 * (q - q.min()) / np.ptp(q), np.array([5, 4, 12])
    expected = 0.5 * ratios * sizes.sum() / (sizes @ ratios)
    assert [shares[f"h.{i}.a"] for i in range(3)] == pytest.approx(expected)
    assert (shares["h.0.b"], shares["h.1.flat"], shares["wte"]) == (shares["h.0.a"], 0.5, 0.5)


@settings(max_examples=30)
@given(target=st.floats(0, 0.999), spread=st.floats(0, 0.999), by_block=st.booleans())
def test_sparsity_meets_its_target_and_empties_no_layer(blocks, target, spread, by_block):
    shares = nv.allocate_sparsity(blocks, target, spread=spread, by_block=by_block)
    sizes = [blocks[name].size for name in shares]
    assert np.average(list(shares.values()), weights=sizes) == pytest.approx(target)
    assert all(0 <= share < 1 for share in shares.values())


def test_nothing_computes_on_the_device_that_trains(monkeypatch):
    asked = []
    monkeypatch.setattr(
        sys.modules["nnvitals.analysis.analyze"],
        "choose_device",
        lambda device, *_: asked.append(device),
    )
    model = network()
    TempBalance(torch.optim.SGD(model.parameters(), lr=0.1), model)
    nv.Monitor(model).measure()
    nv.allocate_decay(model, 0.1)
    nv.allocate_sparsity(model, 0.5)
    nv.smooth(model)
    nv.remove_traps(model)
    assert asked == ["cpu"] * 4


def test_the_group_of_a_stack_of_experts_has_a_decay():
    model = nn.Module()
    stack = torch.tensor(np.stack([planted(alpha, 80) for alpha in (2, 5)]))
    model.experts = nn.ParameterDict({"up_proj": stack})
    optimizer = torch.optim.AdamW(model.parameters())
    nv.group_by_layer(optimizer, model)
    [group] = optimizer.param_groups
    assert nv.allocate_decay(model, 0.1, low=1, high=3)[group["layer"]] == pytest.approx(0.2)


def test_what_has_no_rates_is_refused():
    model = network()
    with pytest.raises(nv.InputTypeError, match="takes an optimiser"):
        nv.group_by_layer(model, model)
    with pytest.raises(nv.InputError, match="its own rates"):
        TempBalance(torch.optim.SGD([{"params": model.parameters(), "lr": None}]), model)
