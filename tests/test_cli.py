import json
import re

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors.numpy import save_file
from support import heavy_tailed

import nnvitals as nv
from nnvitals.analysis.scheduling import progress
from nnvitals.cli import main
from nnvitals.demo import network


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture(autouse=True)
def checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_file({f"h.{i}.weight": heavy_tailed(24, 16, seed=i) for i in range(50)}, "m.safetensors")


def test_the_table_goes_to_stdout_and_progress_to_stderr():
    done = run("analyze", "m.safetensors")
    assert done.exit_code == 0
    assert done.stdout == f"{nv.analyze('m.safetensors')}\n"
    assert done.stderr == "Analysing 50 layers.\n"
    assert not run("analyze", "m.safetensors", "--quiet").stderr


def test_a_long_run_gets_a_bar(monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LOG_UPDATES", -1)
    assert "100%" in run("analyze", "m.safetensors").stderr


def test_filters_json_and_files(tmp_path):
    filters = ["--include", "h.1?", "--include", "h.2", "--exclude", "h.1[1-9]"]
    done = run("analyze", "m.safetensors", *filters, "--json", "-o", "a.json", "-o", "a.csv")
    assert [layer["name"] for layer in json.loads(done.stdout)["layers"]] == ["h.2", "h.10"]
    assert (tmp_path / "a.json").read_text() == done.stdout
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 3


def test_fail_on_sets_the_exit_status_and_still_reports(rng, tmp_path):
    weights = {"fresh\n": rng.standard_normal((64, 64)), "zero": np.zeros((9, 9))}
    save_file(weights, "n.safetensors")
    command = ["analyze", "n.safetensors", "-q", "--json", "--fail-on", "over-trained"]
    assert run(*command).exit_code == 0
    done = run(*command, "--fail-on", "random-like", "-o", "a.json")
    assert (done.exit_code, done.stderr) == (1, "Failed: fresh\\n is random-like\n")
    assert done.stdout == (tmp_path / "a.json").read_text()
    assert run(*command, "--fail-on", "random-like", "--exclude", "fresh*").exit_code == 0
    mistyped = run(*command, "--fail-on", "random")
    assert (mistyped.exit_code, mistyped.stdout) == (2, "")
    assert "'random-like'" in mistyped.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.safetensors"], "no such file"),
        (["./\x1b[2J\n"], r"\x1b[2J\n"),
        ([""], "empty string"),
        (["m.safetensors", "-o", "a.txt"], ".json or .csv"),
        (["m.safetensors", "-o", "gone/a.json"], "create the folder"),
        (["m.safetensors", "-o", "model.safetensors.index.json"], "uses that name"),
        (["m.safetensors", "-o", "config.json"], "uses that name"),
        (["https://huggingface.co/owner/name/tree/main"], "hub id instead: owner/name"),
        (["./a\0b"], "null character"),
        (["m.safetensors", "--include", "x"], "no layer passes"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(arguments, message):
    done = run("analyze", *arguments)
    assert (done.exit_code, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr


def test_the_demo_learns_and_its_tails_grow_heavier(tmp_path):
    done = run("demo")
    assert done.exit_code == 0
    assert re.findall(r"^(pass|fail: \w+) ", done.stdout, re.MULTILINE) == ["pass", "fail: scale"]
    assert "16 times the true one" in done.stdout
    before, after = map(int, re.findall(r"(\d+)% accuracy", done.stdout))
    assert before < 20 < 90 < after
    before, after = map(float, re.findall(r"^alpha +(\S+)", done.stdout, re.MULTILINE))
    assert after < before
    assert done.stdout.splitlines()[-1] == str(report := tmp_path / "nnvitals-demo.html")
    assert "hidden2" in report.read_text()


def test_the_demo_would_catch_a_wrong_gradient(monkeypatch):
    right = network.backward
    monkeypatch.setattr(
        network, "backward", lambda *args: {k: np.abs(v) for k, v in right(*args).items()}
    )
    done = run("demo")
    assert (done.exit_code, done.stdout.count("4 of 4 arrays")) == (1, 1)


def test_a_saved_result_is_not_taken_for_a_checkpoint():
    run("analyze", "m.safetensors", "-o", "a.json")
    assert "nnvitals report" in run("analyze", "a.json").stderr
