"""The journal of a long run."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file
from support import heavy_tailed

import nnvitals as nv
from nnvitals.analysis import layer as measuring
from nnvitals.analysis.scheduling import journal
from nnvitals.cli import main
from nnvitals.report.json_format import to_json

LAYERS = 6
# The command, made slow enough to be stopped midway.
SLOW_COMMAND = """
import time
from nnvitals.analysis import layer
from nnvitals.cli import main
find = layer.find_spectrum
layer.find_spectrum = lambda *arguments: time.sleep(0.6) or find(*arguments)
main()
"""


def write_model(seed=0):
    weights = {f"h.{i}.weight": heavy_tailed(40, 30, seed=seed + i) for i in range(LAYERS)}
    save_file(weights, "m.safetensors")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_model()
    return tmp_path / "cache"


@pytest.fixture
def measured(monkeypatch):
    """The names of the layers measured. One that is listed in `measured.failing` raises."""

    class Names(list):
        failing = None

    def find(matrix, *arguments):
        names.append(matrix.name)
        if names.failing and matrix.name == "h.4":
            raise names.failing
        return original(matrix, *arguments)

    names, original = Names(), measuring.find_spectrum
    monkeypatch.setattr(measuring, "find_spectrum", find)
    monkeypatch.setattr(journal, "_SHORT_SECONDS", 0)
    return names


def interrupt(measured):
    measured.failing = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt, match="finished layers are kept"):
        nv.analyze("m.safetensors", workers=1)
    measured.failing = None
    measured.clear()


def journals(cache):
    return list(cache.rglob("*.jsonl"))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_command_resumes_to_the_same_result(cache, stop):
    expected = to_json(nv.analyze("m.safetensors"))
    arguments = ["analyze", "m.safetensors", "--json", "--workers", "1"]
    with subprocess.Popen([sys.executable, "-c", SLOW_COMMAND, *arguments]) as process:
        while process.poll() is None and not any(p.stat().st_size for p in journals(cache)):
            time.sleep(0.01)
        process.send_signal(stop)
    assert process.returncode in (130, -signal.SIGKILL)
    done = subprocess.run([sys.executable, "-m", "nnvitals", *arguments], capture_output=True)
    assert (done.stdout.decode(), b"Resuming" in done.stderr) == (expected, True)
    assert not list(cache.iterdir())


def test_a_short_run_writes_nothing(cache, monkeypatch):
    monkeypatch.setattr(journal, "_SHORT_SECONDS", 60)
    nv.analyze("m.safetensors")
    assert not cache.exists()


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(kept=st.floats(0, 1))
def test_a_journal_cut_anywhere_resumes_from_its_whole_lines(cache, measured, kept):
    expected = to_json(nv.analyze("m.safetensors"))
    interrupt(measured)
    (path,) = journals(cache)
    text = path.read_text()
    path.write_text(cut := text[: round(kept * len(text))])
    whole = set(cut.split("\n")) & set(text.split("\n")) - {""}
    assert to_json(nv.analyze("m.safetensors")) == expected
    assert len(measured) == LAYERS - len(whole)


@pytest.mark.parametrize("change", ["nothing", "weights", "options", "version"])
def test_results_are_reused_only_if_nothing_has_changed(measured, monkeypatch, change):
    interrupt(measured)
    if change == "weights":
        before = Path("m.safetensors").stat()
        write_model(seed=10)
        os.utime("m.safetensors", ns=(before.st_atime_ns, before.st_mtime_ns))
    if change == "version":
        monkeypatch.setattr(journal, "code_digest", lambda: "another")
    nv.analyze("m.safetensors", extras="hill" if change == "options" else None)
    assert len(measured) == (2 if change == "nothing" else LAYERS)


def test_a_layer_lost_to_a_passing_fault_is_all_that_is_done_again(measured):
    measured.failing = ConnectionError("reset")
    done = CliRunner().invoke(main, ["analyze", "m.safetensors", "--fail-on", "unchanged"])
    assert (done.exit_code, "Incomplete" in done.stdout) == (1, True)
    measured.failing = None
    measured.clear()
    assert nv.analyze("m.safetensors").layers[4].alpha
    assert measured == ["h.4"]


@pytest.mark.parametrize("change", [lambda: write_model(10), Path("m.safetensors").unlink])
def test_a_file_that_changes_midway_is_refused(monkeypatch, cache, change):
    def find(matrix, *arguments):
        if matrix.name == "h.3":
            time.sleep(0.02)  # a file's time is coarse
            change()
        return original(matrix, *arguments)

    original = measuring.find_spectrum
    monkeypatch.setattr(measuring, "find_spectrum", find)
    with pytest.raises(nv.InputError, match="while it was being read"):
        nv.analyze("m.safetensors", workers=1)
    assert not journals(cache)


def test_nothing_is_lost_if_the_result_cannot_be_saved(measured, monkeypatch, cache):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    command = ["analyze", "m.safetensors", "-o", "out.json"]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", disk_full)
        assert CliRunner().invoke(main, command).exit_code == 2
    assert CliRunner().invoke(main, command).exit_code == 0
    assert (len(measured), len(nv.load("out.json").layers), journals(cache)) == (LAYERS, LAYERS, [])


def test_a_run_goes_on_where_no_journal_can_be_written(measured, cache):
    cache.write_text("a file, not a folder")
    assert len(nv.analyze("m.safetensors").layers) == len(measured) == LAYERS


def test_a_model_in_memory_is_never_journalled(measured, cache):
    measured.failing = ConnectionError()
    nv.analyze({f"h.{i}": np.eye(9) for i in range(LAYERS)})
    assert not cache.exists()
