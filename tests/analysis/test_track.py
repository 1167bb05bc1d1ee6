import json
import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from support import heavy_tailed, names, with_singular_values

import nnvitals as nv
from nnvitals.analysis.history import cache, track
from nnvitals.analysis.history.checkpoints import find_run
from nnvitals.analysis.history.course import course_of
from nnvitals.cli import main


def planted(alpha):
    if alpha is None:
        return np.random.default_rng(0).standard_normal((400, 200))
    return with_singular_values(((np.arange(200) + 0.5) / 200) ** (-0.5 / (alpha - 1)), 400)


def write(run, step):
    (folder := run / f"checkpoint-{step}").mkdir(parents=True, exist_ok=True)
    save_file({"fc.weight": heavy_tailed(40, 30, seed=step)}, folder / "model.safetensors")
    return folder / "model.safetensors"


@pytest.fixture
def analysed(monkeypatch):
    """The name of each checkpoint that is really read."""
    calls = []

    def spy(source, **options):
        calls.append(source.name)
        return nv.analyze(source, **options)

    monkeypatch.setattr(track, "analyze", spy)
    return calls


def test_planted_events_are_found_at_their_steps():
    alphas = {
        "frozen": [None] * 6,
        "healthy": [None, None, 5, 3, 3, 3],
        "collapsing": [None, 4, 3, 2.4, 1.7, 1.4],
        "pretrained": [3] * 6,
    }
    run = {10 * i: {name: planted(a[i]) for name, a in alphas.items()} for i in reversed(range(6))}
    history = nv.track(run)
    assert history.steps == (0, 10, 20, 30, 40, 50)
    assert {one.name: (one.left_noise, one.settled, one.below_two) for one in history.layers} == {
        "frozen": (None, None, None),
        "healthy": (20, 30, None),
        "collapsing": (10, None, 40),
        "pretrained": (0, 0, None),
    }
    assert "by 0" in str(history)
    last, layer = history.layers[0].readings[-1], nv.analyze(run[50]).layers[0]
    assert last.alpha == layer.alpha
    np.testing.assert_allclose(last.spectrum, layer.eigenvalues[-last.ranks], rtol=1e-4)


def test_a_steady_drift_has_not_settled_however_often_it_is_read():
    [first] = nv.track([planted(3)]).layers[0].readings
    drift = [replace(first, step=i, stable_rank=100 * 0.995**i) for i in range(200)]
    assert course_of(drift).settled is None
    assert course_of([replace(first, step=i) for i in range(200)]).settled == 0


def test_one_wild_layer_leaves_the_median_and_one_dead_layer_has_no_events():
    early = {name: planted(3) for name in "abcde"}
    history = nv.track([early, {**early, "a": planted(30), "b": np.zeros((400, 200))}])
    before, after = history.checkpoints
    assert after.alpha_median == pytest.approx(before.alpha_median)
    assert history.layers[1].left_noise is None


def test_layers_are_followed_across_a_change_of_prefix():
    w = heavy_tailed(30, 30)
    history = nv.track([{"h.0.fc": w, "old": 2 * w}, {"net.h.0.fc": w}])
    assert [(one.name, len(one.readings)) for one in history.layers] == [
        ("net.h.0.fc", 2),
        ("old", 1),
    ]


STYLES = [
    "checkpoint-{}",
    "{}",
    "global_step{}",
    "iter_{:07}",
    "epoch=3-step={}.ckpt",
    "epoch={}-val_loss=0.25.ckpt",
    "resnet50_{}_fp16.pt",
    "run2_seed7_lr1e-4_{}.safetensors",
    "model-{}steps-v1.pth",
    "ep0-ba{}-rank0.pt",
    "temp0.7_{}.pt",
    "net_{}_acc_91_5.pt",
]


@given(
    style=st.sampled_from(STYLES), steps=st.lists(st.integers(0, 10**6), min_size=2, unique=True)
)
def test_listed_checkpoints_are_put_in_step_order(style, steps):
    for template in f"run7/{style}", f"{style}/model2.safetensors":
        entries = find_run([template.format(step) for step in steps]).entries
        assert entries == [(step, template.format(step)) for step in sorted(steps)]


def test_names_without_steps_keep_their_order():
    run = find_run(["start.pt", "step9.pt", "end.pt"])
    assert [entry.source for entry in run.entries] == ["start.pt", "step9.pt", "end.pt"]
    assert "order given" in run.notes[0]
    scores = ["acc_91_5.pt", "acc_90_7.pt"]
    assert find_run(scores).entries == list(enumerate(scores))
    stages = ["pre/step1.pt", "pre/step2.pt", "tune/step1.pt"]
    assert find_run(stages).entries == list(enumerate(stages))
    assert [step for step, _ in find_run(["o/m@step2k", "o/m@step900"]).entries] == [900, 2000]


def test_a_run_folder_as_people_leave_it(tmp_path):
    kept = ["model_9.pt", "model_10.pt", "model_100.pt"]
    passed = ["ema_10.pt", "resnet50_best.pt", "model_200.pt.tmp", "epoch_1.pt", "critic_50.pt"]
    (folder := tmp_path / "checkpoints").mkdir()
    for name in [*kept, *passed, "optimizer_10.pt", "log_3.txt", ".hidden_4.pt"]:
        (folder / name).touch()
    (folder / "logs").mkdir()
    run = find_run(tmp_path)
    assert [entry.source.name for entry in run.entries] == kept
    assert {one.source for one in run.passed_over} == {str(folder / name) for name in passed}


def test_unfinished_checkpoints_are_passed_over_until_they_are_whole(tmp_path):
    for step in 20, 100:
        write(tmp_path, step)
    cut = write(tmp_path, 200)
    os.truncate(cut, 1000)
    write(tmp_path, 300).rename(tmp_path / "checkpoint-300/model-00001-of-00002.safetensors")
    write(tmp_path, 400).unlink()
    write(tmp_path, 500).parent.rename(tmp_path / "tmp-checkpoint-500")
    history = nv.track(tmp_path)
    assert (history.steps, len(history.passed_over)) == ((20, 100), 4)
    assert "truncated" in str(history)
    write(tmp_path, 200)
    assert nv.track(tmp_path).steps == (20, 100, 200)


def test_a_checkpoint_that_changes_as_it_is_read_is_passed_over(tmp_path, monkeypatch):
    write(tmp_path, 1)
    growing = write(tmp_path, 2)

    def slow(source, **options):
        result = nv.analyze(source, **options)
        if source == growing.parent:
            os.utime(growing, ns=(1, 1))
        return result

    monkeypatch.setattr(track, "analyze", slow)
    [passed] = nv.track(tmp_path).passed_over
    assert "still being written" in passed.reason


def test_only_new_and_changed_checkpoints_are_read_again(tmp_path, analysed):
    run, store = tmp_path / "run", tmp_path / "cache"
    one, two = write(run, 1), write(run, 2)
    first = nv.track(run, cache=store)
    assert nv.track(run, cache=store) == first
    assert len(analysed) == 2

    status = two.stat()  # as rsync would: other weights, with the same size and time
    two.write_bytes(one.read_bytes())
    os.utime(two, ns=(status.st_atime_ns, status.st_mtime_ns))
    write(run, 3)
    readings = nv.track(run, cache=store).layers[0].readings
    assert analysed[2:] == ["checkpoint-2", "checkpoint-3"]
    assert readings[1].alpha == readings[0].alpha
    assert sorted(path.name for path in run.iterdir()) == [f"checkpoint-{i}" for i in (1, 2, 3)]


def test_other_options_another_base_and_a_damaged_cache_are_not_reused(
    tmp_path, analysed, monkeypatch
):
    run, store = tmp_path / "run", tmp_path / "cache"
    write(run, 1)
    base = write(tmp_path, 7)
    plain = nv.track(run, cache=store)
    for file in store.iterdir():
        file.write_text('{"step": 1')
    assert nv.track(run, cache=store) == plain
    nv.track(run, cache=store, conv="flat")
    nv.track(run, cache=False)
    nv.track(run, cache=store, base=base)
    base.write_bytes((run / "checkpoint-1/model.safetensors").read_bytes())
    assert nv.track(run, cache=store, base=base).checkpoints[0].verdicts == {"unchanged": 1}
    assert len(analysed) == 6
    assert nv.track(run, cache=base) == plain  # a cache that cannot be written
    monkeypatch.setattr(cache, "_MOST_BYTES", 0)
    nv.track(run, cache=store)
    assert not list(store.iterdir())


def test_bad_input(tmp_path):
    with pytest.raises(nv.NotFoundError, match="no checkpoint named for its step"):
        nv.track(tmp_path)
    with pytest.raises(nv.NotFoundError, match="no such file"):
        nv.track(tmp_path / "absent")
    with pytest.raises(nv.InputError, match="one file"):
        nv.track(write(tmp_path, 1))
    with pytest.raises(nv.InputError, match="no layer passes"):
        nv.track(tmp_path, include="nothing")
    for wrong in [], {"fc": np.eye(9)}, 5, np.eye(9):
        with pytest.raises(nv.InputTypeError, match="track takes"):
            nv.track(wrong)


def test_the_command_prints_and_saves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [str(write(tmp_path / "run", step)) for step in (100, 20)]
    done = CliRunner().invoke(main, ["track", "run", "-o", "h.json", "-o", "h.csv"])
    assert done.stdout.startswith("run: 1 layer at 2 steps, from 20 to 100")
    history = nv.load("h.json")
    assert history == nv.track("run", cache=False)
    assert history.layers[0].readings[0].spectrum.size > 20
    table = pd.read_csv("h.csv")
    pd.testing.assert_series_equal(table.alpha, history.to_pandas().alpha)
    assert (list(table.step), names(history.layers)) == ([20, 100], ["fc"])
    listed = CliRunner().invoke(main, ["track", *files, "--json", "--no-cache", "-q"])
    assert [one["step"] for one in json.loads(listed.stdout)["checkpoints"]] == [20, 100]


@pytest.mark.parametrize(
    ("name", "companion"),
    [
        ("step_1.onnx", "step_1.onnx_data"),
        ("step_1-00001-of-00002.gguf", "step_1-00002-of-00002.gguf"),
        ("step_1.safetensors.index.json", "step_1-00002-of-00002.safetensors"),
        ("step_1.safetensors", "adapter_config.json"),
    ],
)
def test_a_file_changes_with_its_companions_but_not_its_neighbours(tmp_path, name, companion):
    (tmp_path / name).touch()
    first = cache.fingerprint(tmp_path / name)
    for neighbour in "train.log", name.replace("_1", "_10"):
        (tmp_path / neighbour).touch()
    assert cache.fingerprint(tmp_path / name) == first
    (tmp_path / companion).touch()
    assert cache.fingerprint(tmp_path / name) != first


@pytest.mark.parametrize(
    ("kept", "passed"),
    [
        ({5: "model_5.pt", 10: "model_10.pt"}, ["ema_5.pt", "ema_10.pt", "ema_15.pt"]),
        ({5: "D_5.pt", 10: "D_10.pt", 20: "D_20.pt"}, ["G_5.pt", "G_10.pt", "G_15.pt"]),
        ({30: "step=30.ckpt", 200: "step=200.ckpt"}, ["last.ckpt"]),
        ({10: "step=10.ckpt", 20: "step=20.ckpt"}, ["last.ckpt"]),
        ({5: "llama-7b_5.pt", 10: "llama-7b_10.pt"}, ["llama-7b.pt", "resnet50_fp16.pt"]),
        ({1500: "step_1.5k.pt", 500_000: "step_500k.pt", 10**6: "step_1M.pt"}, []),
        ({5 * 10**8: "tokens_500M.pt", 10**9: "tokens_1B.pt"}, []),
        ({500: "net_1_500.pt", 1000: "net_1_1000.pt", 1500: "net_2_1500.pt"}, []),
        ({1: "epoch1_iter90.pt", 2: "epoch2_iter50.pt"}, []),
    ],
)
def test_a_folder_and_its_glob_give_one_series_in_order(tmp_path, kept, passed):
    for name in [*kept.values(), *passed]:
        (tmp_path / name).touch()
    for run in find_run(tmp_path), find_run(sorted(tmp_path.iterdir())):
        assert [(step, path.name) for step, path in run.entries] == list(kept.items())
        assert {one.source for one in run.passed_over} == {str(tmp_path / name) for name in passed}


def test_the_layers_of_one_model_are_not_a_run():
    from torch import nn

    with pytest.raises(nv.InputTypeError, match="track takes"):
        nv.track(nn.Sequential(nn.Linear(9, 9), nn.Linear(9, 9)))
