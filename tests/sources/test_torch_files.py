"""What `torch.save` writes, and the checkpoints that training code builds with it."""

import argparse
import io
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from checkpoints import WEIGHTS, Network
from hypothesis import given
from hypothesis import strategies as st
from support import assert_spectra, heavy_tailed, names, reasons, tensors_in, weights_of
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.optim.swa_utils import AveragedModel

import nnvitals as nv
from nnvitals.sources.containers.pickles import parse_pickle

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
LAYERS = ["conv", "embed", "head", "hidden"]


@pytest.fixture(params=["zip", "legacy"])
def saved(request, tmp_path):
    def saved(content):
        zipped = request.param == "zip"
        torch.save(content, tmp_path / "model.pt", _use_new_zipfile_serialization=zipped)
        return tmp_path / "model.pt"

    return saved


def test_views_keep_their_strides_and_offsets(saved):
    whole = torch.tensor(heavy_tailed(40, 30))
    kernel = torch.tensor(heavy_tailed(8, 4, 3, 3)).to(memory_format=torch.channels_last)
    views = {"kernel": kernel, "turned": whole.T, "slice": whole[7:31:2, 5:], "whole": whole}
    views |= {"half": whole.half().T, "brain": whole.bfloat16()[3:], "double": whole.double()}
    found = weights_of(saved({f"{name}.weight": view for name, view in views.items()}))
    for name, view in views.items():
        np.testing.assert_array_equal(found[name], view.double())


def test_tied_weights_fp8_and_kinds_that_are_named(tmp_path):
    table = torch.tensor(heavy_tailed(16, 16))
    content = {
        "wte": table,
        "head": table,
        "fp8.weight": table.to(torch.float8_e4m3fn),
        "fp8.weight_scale": torch.tensor(2.0),
        "sparse": table.to_sparse(),
        "quantised": torch.quantize_per_tensor(table, 0.1, 0, torch.qint8),
        "meta": table.to("meta"),
        "expanded": table[0].expand(10**6, 16),
        "NumPy": table.numpy(),
    }
    torch.save(content, tmp_path / "model.pt")
    result = nv.analyze(tmp_path)
    assert_spectra(result, [table, 2 * content["fp8.weight"].float()])
    assert tensors_in(result) == set(content)
    assert "alias of wte" in reasons(result)["head"]
    for kind in list(content)[4:]:
        assert kind in reasons(result)[kind]


def test_an_archive_that_was_zipped_again(tmp_path):
    torch.save(Network().state_dict(), tmp_path / "stored.pt")
    with (
        zipfile.ZipFile(tmp_path / "stored.pt") as stored,
        zipfile.ZipFile(tmp_path / "packed.pt", "w", zipfile.ZIP_DEFLATED) as packed,
    ):
        for name in stored.namelist():
            packed.writestr(name, stored.read(name))
    assert_spectra(nv.analyze(tmp_path / "packed.pt"), WEIGHTS.values())


def stepped():
    model = Network()
    optimizer = torch.optim.Adam(model.parameters(), lr=0)
    model(torch.zeros(1, 3, 2, dtype=torch.long)).sum().backward()
    optimizer.step()
    return model, optimizer


@pytest.mark.parametrize("root", ["state_dict", "model", "model_state_dict", "net", "generator"])
def test_a_training_checkpoint_saved_and_loaded(saved, root):
    model, optimizer = stepped()
    content = {
        root: nn.DataParallel(model).state_dict(),
        "optimizer_states": [optimizer.state_dict()],
        "hyper_parameters": argparse.Namespace(rate=np.float64(0.1), folder=saved({})),
    }
    for result in nv.analyze(saved(content)), nv.analyze(content):
        assert [name.removeprefix("generator.") for name in names(result.layers)] == LAYERS
        assert result.summary.parameters == sum(p.numel() for p in model.parameters())
        assert list(reasons(result).values()).count("optimizer state") >= 3 * 7


def test_a_whole_module_with_a_child_called_model(saved):
    model = nn.ModuleDict({"model": Network(), "lm_head": nn.Linear(10, 40)})
    for content in model, {"model": model, "epoch": 3}:
        assert nv.analyze(saved(content)).layers == nv.analyze(model).layers


def test_compilation_and_other_wrappers_leave_no_trace_in_names():
    wrapped = ["model._orig_mod.fc", "module._orig_mod.a", "b._checkpoint_wrapped_module.c"]
    result = nv.analyze({f"{name}.weight": heavy_tailed(8, 8) for name in wrapped})
    assert names(result.layers) == ["a", "b.c", "model.fc"]
    colliding = {"module.a": heavy_tailed(8, 8), "a": heavy_tailed(8, 8)}
    assert names(nv.analyze(colliding).layers) == ["a", "module.a"]


@pytest.mark.parametrize("style", ["nested", "flat", "lightning", "averaged", "shadow", "ldm"])
def test_ema_weights_are_a_set_of_their_own(saved, style):
    model, average = Network(), AveragedModel(Network())
    for parameter in average.parameters():
        parameter.data *= 2
    both = nn.ModuleDict({"model": model, "model_ema": average.module}).state_dict()
    undotted = {k.replace(".", ""): v for k, v in average.module.state_dict().items()}
    content = {
        "nested": {"model": model.state_dict(), "model_ema": average.module.state_dict()},
        "flat": both,
        "lightning": {"state_dict": both},
        "averaged": {"model": model.state_dict(), "swa": average.state_dict()},
        "shadow": {"model": model.state_dict(), "ema": {"shadow_params": [*average.parameters()]}},
        "ldm": model.state_dict(prefix="model.")
        | {f"model_ema.{k}": v for k, v in undotted.items()},
    }[style]
    assert_spectra(result := nv.analyze(saved(content)), WEIGHTS.values())
    assert any("--weights" in reason for reason in reasons(result).values())
    assert_spectra(nv.analyze(saved(content), weights="ema"), [2 * w for w in WEIGHTS.values()])


def test_asking_for_ema_weights_never_gives_the_ordinary_ones(saved):
    with pytest.raises(nv.InputError, match="no single set of weights called 'ema'"):
        nv.analyze(saved({"model": Network().state_dict()}), weights="ema")


@pytest.mark.parametrize(
    ("apply", "scheme"),
    [
        *[
            (lambda layer, f=f, dim=dim: f(layer, dim=dim), "weight norm")
            for f in (nn.utils.weight_norm, parametrizations.weight_norm)
            for dim in (0, 2, None)
        ],
        (nn.utils.spectral_norm, "spectral norm"),
        (parametrizations.spectral_norm, "spectral norm"),
        (lambda layer: prune.l1_unstructured(layer, "weight", 0.5), "pruned"),
    ],
)
@pytest.mark.parametrize("kind", [nn.Conv1d, nn.ConvTranspose1d])
def test_reparametrised_weights_are_those_that_the_layer_uses(tmp_path, apply, scheme, kind):
    torch.manual_seed(0)
    model = nn.ModuleDict({"conv": apply(kind(12, 12, 3))})
    for parameter in model.parameters():
        parameter.data *= 1 + torch.rand_like(parameter)
    for mode in [model.train] * 3 + [model.eval]:
        mode()["conv"](torch.ones(12, 5))
    torch.save(model.state_dict(), tmp_path / "model.pt")
    for source in model, tmp_path:
        result = nv.analyze(source)
        assert [(layer.name, layer.scheme) for layer in result.layers] == [("conv", scheme)]
        assert tensors_in(result) == set(model.state_dict())
        expected = model["conv"].weight.detach()
        np.testing.assert_allclose(weights_of(source)["conv"], expected, rtol=1e-5)


class Names:
    """Pickles as a call."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_a_pickle_that_names_a_callable_never_runs_it(saved, tmp_path):
    marker = str(tmp_path / "ran")
    calls = [Names(os.mkdir, marker), Names(exec, f"import os; os.mkdir({marker!r})")]
    result = nv.analyze(saved({"state_dict": Network().state_dict(), "hooks": calls}))
    assert names(result.layers) == LAYERS
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        (tmp_path / "plain.pt").write_bytes(pickle.dumps(calls, protocol))
        with pytest.raises(nv.InputError):
            nv.analyze(tmp_path / "plain.pt")
    assert not (tmp_path / "ran").exists()
    pickle.loads(pickle.dumps(calls[0]))
    assert (tmp_path / "ran").exists()


@given(
    value=st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: (
            st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner)
        ),
        max_leaves=10,
    ),
    protocol=st.integers(2, 5),
)
def test_plain_values_are_parsed_as_pickle_does(value, protocol):
    assert parse_pickle(io.BytesIO(pickle.dumps([value, value], protocol))) == [value, value]


def test_a_checkpoint_that_holds_itself(saved):
    content = {"model": Network().state_dict()}
    content["self"] = content
    assert names(nv.analyze(saved(content)).layers) == LAYERS


RANK = """
import os, sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import DeviceMesh, Shard, distribute_tensor
dist.init_process_group("gloo", f"file://{sys.argv[2]}/group", rank=int(sys.argv[1]), world_size=2)
mesh, whole = DeviceMesh("cpu", [0, 1]), torch.load("whole.pt")
shards = {k: distribute_tensor(v, mesh, [Shard(i % 2)]) for i, (k, v) in enumerate(whole.items())}
dcp.save({"model": shards, "optimizer": {"state": shards}, "step": 3}, checkpoint_id="saved")
torch.save(shards, f"rank{sys.argv[1]}.pt")
dist.barrier()
os._exit(0)  # gloo can abort while it shuts down
"""


def test_a_distributed_checkpoint_of_two_ranks(tmp_path):
    whole = {f"{name}.weight": torch.tensor(heavy_tailed(25, 19)).bfloat16() for name in "ab"}
    torch.save(whole, tmp_path / "whole.pt")
    settings = {"cwd": tmp_path, "env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}}
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, r, tmp_path], **settings) for r in "01"]
    assert [rank.wait(120) for rank in ranks] == [0, 0]
    found = weights_of(tmp_path / "saved")
    assert list(found) == ["a", "b"]
    np.testing.assert_array_equal(list(found.values()), [w.double() for w in whole.values()])
    assert not nv.analyze(tmp_path / "rank0.pt").layers


@pytest.mark.parametrize(
    "pattern", ["consolidated.0{}.pth", "mp_rank_0{}/model.pt", "zero_pp_rank_{}_mp_rank_00.pt"]
)
def test_slices_of_layers_are_refused(tmp_path, pattern):
    for rank in range(2):
        (file := tmp_path / pattern.format(rank)).parent.mkdir(exist_ok=True)
        torch.save(Network().state_dict(), file)
    for source in tmp_path, file:
        with pytest.raises(nv.InputError, match="Merge them first"):
            nv.analyze(source)
