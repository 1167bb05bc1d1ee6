import json
import random
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import heavy_tailed
from torch import nn

import nnvitals as nv
from nnvitals.training import budget, monitor

WEIGHTS = {"fc": heavy_tailed(24, 24)}


def train(watched):
    torch.manual_seed(0)
    random.seed(0)
    normed = nn.utils.parametrizations.spectral_norm(nn.Linear(32, 32))
    model = nn.Sequential(nn.Linear(16, 32), nn.BatchNorm1d(32), nn.Dropout(), normed)
    optimizer = torch.optim.AdamW(model.parameters())
    watcher = nv.Monitor(model, budget=None)
    for _ in range(6):
        optimizer.zero_grad()
        (model(torch.randn(8, 16)).square().mean() * random.random()).backward()
        optimizer.step()
        if watched:
            assert watcher.step()
    legacy = np.random.get_state()[1].tolist()
    return model.state_dict(), optimizer.state_dict()["state"], torch.get_rng_state(), legacy


def test_training_is_the_same_bit_for_bit():
    threads = torch.get_num_threads()
    torch.testing.assert_close(train(watched=False), train(watched=True), rtol=0, atol=0)
    assert torch.get_num_threads() == threads


def test_a_callable_gets_what_analyze_gives():
    logged = []
    model = {**WEIGHTS, "dead": np.zeros((9, 9))}
    with nv.Monitor(
        model, log=lambda *entry: logged.append(entry), every=4, budget=None
    ) as watcher:
        taken = [watcher.step() for _ in range(9)]
    assert [step for _, step in logged] == [4, 8, 9] == list(watcher.history.steps)
    assert sum(taken) == 2
    metrics = logged[0][0]
    assert metrics["nnvitals/alpha/fc"] == nv.analyze(WEIGHTS).layers[0].alpha
    assert "nnvitals/alpha/dead" not in metrics


def test_new_arrays_can_be_passed_at_each_step():
    watcher = nv.Monitor(WEIGHTS, budget=None)
    for step in 1, 2:
        watcher.step(model={"fc": 10**step * WEIGHTS["fc"]})
    first, second = watcher.history.layers[0].readings
    assert second.log_norm - first.log_norm == pytest.approx(2)


@pytest.fixture
def clock(monkeypatch):
    """Time passes only when a test says so, and each reading takes `cost`."""
    clock, analysis = SimpleNamespace(now=0.0, cost=1.0), nv.analyze(WEIGHTS)

    def reading(*args, **options):
        clock.now += clock.cost
        return analysis

    monkeypatch.setattr(budget, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(monitor, "analyze", reading)
    return clock


@pytest.mark.parametrize("share", [0.01, 0.05])
@pytest.mark.parametrize("cost", [0.2, 3])
def test_the_budget_is_kept_and_used(clock, monkeypatch, share, cost):
    clock.cost = cost
    monkeypatch.setattr(monitor, "_SECONDS_PER_LAYER", cost)
    monkeypatch.setattr(monitor, "_LEAST_GAP", 0)
    with nv.Monitor(WEIGHTS, budget=share) as watcher:
        for step in range(3000):
            watcher.step(step)
            assert watcher.seconds <= max(share * step, 0.25)
            clock.now += 1
    assert 0.7 * share * 3000 <= watcher.seconds <= share * 3000
    assert watcher.history.steps[-1] == 2999


def test_a_pause_is_not_spent_in_a_burst(clock):
    watcher = nv.Monitor(WEIGHTS)
    watcher.step()
    clock.now += 10_000
    assert [watcher.step() for _ in range(5)] == [True, False, False, False, False]


def test_a_run_too_short_for_any_reading_says_so(clock, monkeypatch):
    monkeypatch.setattr(monitor, "_SECONDS_PER_LAYER", 60)
    watcher = nv.Monitor(WEIGHTS)
    assert not watcher.step()
    with pytest.warns(UserWarning, match="took no reading"):
        watcher.finish()
    assert "no step has been measured" in str(watcher.history)
    assert watcher.measure()


def test_other_ranks_do_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    with nv.Monitor(WEIGHTS, history=tmp_path / "h.jsonl", log=pytest.fail, budget=None) as watcher:
        assert not watcher.step()
        assert not watcher.measure()
    assert not list(tmp_path.iterdir())


TWO_RANKS = """
import sys, torch, nnvitals as nv
from torch.distributed.fsdp import fully_shard
rank, folder = int(sys.argv[1]), sys.argv[2]
torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(24, 24))
watcher = nv.Monitor(model, history=f"{folder}/h.jsonl", budget=None)
for _ in range(2):
    model(torch.ones(24)).sum().backward()
    print(watcher.step())
try:
    nv.Monitor(fully_shard(torch.nn.Linear(24, 24)))
except nv.InputError:
    print("refused")
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""


def test_two_real_ranks(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    commands = [[sys.executable, "-c", TWO_RANKS, str(rank), tmp_path] for rank in range(2)]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        said = [rank.communicate(timeout=120)[0].split() for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert said == [["True", "True", "refused"], ["False", "False", "refused"]]
    assert nv.load(tmp_path / "h.jsonl").steps == (1, 2)


def test_a_failing_logger_or_disk_does_not_end_the_training(tmp_path):
    path, logged = tmp_path / "h.jsonl", []
    log = [lambda *_: 1 / 0, lambda _, step: logged.append(step)]
    watcher = nv.Monitor(WEIGHTS, log=log, history=path, budget=None)
    with pytest.warns(UserWarning, match="could not log"):
        watcher.step()
    path.unlink()
    path.mkdir()
    with pytest.warns(UserWarning, match="could not (log|extend)") as caught:
        watcher.step()
    assert (len(caught), logged) == (2, [1, 2])


@pytest.mark.parametrize(
    "options", [{"budget": 5}, {"budget": "5%"}, {"every": 0}, {"log": "runs"}, {"include": "none"}]
)
def test_bad_options_are_refused_before_training(options):
    with pytest.raises(nv.InputError):
        nv.Monitor(WEIGHTS, **options)


def write_history(path, steps):
    watcher = nv.Monitor(WEIGHTS, history=path, budget=None)
    for step in steps:
        watcher.step(step)
    return watcher


class TestHistoryFile:
    def test_it_survives_a_kill(self, tmp_path):
        script = (
            "import sys, numpy, nnvitals\n"
            "monitor = nnvitals.Monitor(numpy.eye(9), history=sys.argv[1], every=1, budget=None)\n"
            "while True: print(monitor.step(), flush=True)"
        )
        command = [sys.executable, "-c", script, tmp_path / "h.jsonl"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert [process.stdout.readline() for _ in range(5)] == [b"True\n"] * 5
            time.sleep(0.01)
            process.send_signal(signal.SIGKILL)
        assert nv.load(tmp_path / "h.jsonl").steps[:5] == (1, 2, 3, 4, 5)

    @settings(max_examples=25)
    @given(lost=st.integers(2, 500))
    def test_a_torn_line_costs_only_itself(self, tmp_path_factory, lost):
        path = tmp_path_factory.mktemp("torn") / "h.jsonl"
        write_history(path, [1, 2])
        path.write_bytes(path.read_bytes()[:-lost])
        assert nv.load(path).steps == (1,)
        history = write_history(path, [3]).history
        assert (history.steps, history.notes) == ((1, 3), ("Left out 1 unfinished line.",))

    def test_a_resumed_run_replaces_the_steps_that_it_repeats(self, tmp_path):
        write_history(tmp_path / "h.jsonl", [10, 20, 30, 40])
        write_history(tmp_path / "h.jsonl", [20, 25])
        history = nv.load(tmp_path / "h.jsonl")
        assert history.steps == (10, 20, 25)
        assert "2 steps" in history.notes[0]

    def test_another_file_is_never_appended_to(self, tmp_path):
        (path := tmp_path / "train.jsonl").write_text('{"text": "precious"}\n')
        with pytest.raises(nv.InputError, match="not a monitor's history"):
            write_history(path, [1])
        assert json.loads(path.read_text()) == {"text": "precious"}
