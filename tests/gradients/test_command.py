"""nnvitals gradcheck"""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nnvitals.cli import main

MODEL = """
import numpy as np
from neighbour_of_model import POWER
print("loading")
def f(x): return (x**POWER).mean()
def right(x): return POWER * x ** (POWER - 1) / x.size
def summed(x): return right(x) * x.size
def broken(x): return x * np.nan
def crashes(x): return x.reshape(77)
def product(p): return p["a"] @ p["b"]
def of_product(p): return {"a": p["b"], "b": p["a"]}
if __name__ == "__main__": raise SystemExit
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("model.py").write_text(MODEL)
    Path("neighbour_of_model.py").write_text("POWER = 3")
    Path("script.py").write_text("raise SystemExit")
    np.save("x.npy", np.float32([1, -2, 3]))
    np.save("objects.npy", np.array([{}]))
    np.savez("two.npz", a=[1, 2], b=[3.5, 4])


def run(f, gradient, at="x.npy", *options):
    arguments = ["gradcheck", f, gradient, "--at", at, *options]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_a_pass_exits_with_0_and_the_users_prints_go_to_stderr():
    done = run("model.py:f", "model.py:right")
    assert (done.exit_code, done.stdout[:5], done.stderr) == (0, "pass ", "loading\n")
    assert run("model.py:product", "model.py:of_product", "two.npz").exit_code == 0


def test_a_failure_exits_with_1_and_its_json_is_strict():
    done = run("model.py:f", "model.py:summed", "x.npy", "--json")
    assert (done.exit_code, json.loads(done.stdout)["factor"]) == (1, 3)
    result = json.loads(run("model.py:f", "model.py:broken", "x.npy", "--json").stdout)
    assert (result["cause"], result["mismatches"][0]["claimed"]) == ("non-finite", None)


@pytest.mark.parametrize(
    ("gradient", "at", "message"),
    [
        ("model.py", "x.npy", "model.py:loss"),
        ("gone.py:f", "x.npy", "no such file"),
        ("model.py:absent", "x.npy", "no function 'absent'"),
        ("model.py:crashes", "x.npy", "model.py, line 9"),
        ("script.py:f", "x.npy", "__main__"),
        ("model.py:right", "gone.npy", "no such file"),
        ("model.py:right", "objects.npy", "file of numbers"),
        ("model.py:right", "model.py", "np.save"),
    ],
)
def test_bad_input_exits_with_2(gradient, at, message):
    done = run("model.py:f", gradient, at)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(name=st.sampled_from(["x.npy", "two.npz"]), kept=st.floats(0, 0.99))
def test_a_truncated_point_is_refused(name, kept):
    whole = Path(name).read_bytes()
    Path("cut").write_bytes(whole[: int(kept * len(whole))])
    assert "not a whole" in run("model.py:f", "model.py:right", "cut").stderr
