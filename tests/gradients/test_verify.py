"""verify_gradient: its promises, and the faults that users report of other checkers."""

import tracemalloc

import gradient_cases
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import nnvitals as nv
from nnvitals.gradients import options

CASES = {case.name: case for case in gradient_cases.CASES}


def sines(x):
    return np.sin(x).sum()


def spoiled(index, factor):
    def gradient(x):
        result = np.cos(x)
        result[index] *= factor
        return result

    return gradient


class Counted:
    def __init__(self, f):
        self.f, self.calls = f, 0

    def __call__(self, x):
        self.calls += 1
        return self.f(x)


@pytest.mark.parametrize("seed", range(5))
def test_one_float32_entry_in_100_that_is_3_percent_off_is_located(seed):
    rng = np.random.default_rng(seed)
    x, index = rng.uniform(-1, 1, 100).astype(np.float32), int(rng.integers(100))
    result = nv.verify_gradient(sines, spoiled(index, 1.03), x, seed=seed)
    assert (result.cause, [m.index for m in result.mismatches]) == ("isolated", [(index,)])


def test_a_million_entries_take_few_evaluations_and_linear_memory(rng):
    x, f = rng.standard_normal(1_000_000), Counted(lambda x: (x * x).sum() / 2)
    right = nv.verify_gradient(f, lambda x: x, x)
    assert (right.verdict, right.evaluations) == ("pass", f.calls)
    assert right.evaluations <= 300

    index = int(np.abs(x - 0.7).argmin())
    tracemalloc.start()
    wrong = nv.verify_gradient(f, lambda x: np.where(np.arange(x.size) == index, 0, x), x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (wrong.cause, [m.index for m in wrong.mismatches]) == ("missing", [(index,)])
    assert wrong.evaluations <= right.evaluations + 100
    assert peak < 40 * x.nbytes


@pytest.mark.parametrize("factor", [-1, 2])
def test_a_large_gradient_that_is_wrong_everywhere_is_judged_as_cheaply(rng, factor):
    x = rng.standard_normal(1_000_000)
    result = nv.verify_gradient(lambda x: (x * x).sum() / 2, lambda x: factor * x, x)
    assert result.factor == factor
    assert result.evaluations <= 300


@settings(max_examples=40)
@given(
    size=st.sampled_from([1, 7, 60, 3000]),
    dtype=st.sampled_from([np.float32, np.float64]),
    scale=st.sampled_from([1e-6, 1.0, 1e6]),
    seed=st.integers(0, 1000),
)
def test_an_error_of_the_stated_limit_is_caught(size, dtype, scale, seed):
    rng = np.random.default_rng(seed)
    x, index = rng.standard_normal(size).astype(dtype), rng.integers(size)

    def verify(gradient):
        return nv.verify_gradient(
            lambda x: scale * sines(x), lambda x: scale * gradient(x), x, seed=seed
        )

    right = verify(np.cos)
    assert right.verdict == "pass"
    usual = max(abs(np.cos(x[index])), np.sqrt(np.mean(np.cos(x) ** 2)))
    error = dtype(right.detection_limit * usual) * (np.arange(size) == index)
    assert verify(lambda x: np.cos(x) + error).verdict == "fail"
    assert verify(spoiled(..., 1 + right.scale_limit)).verdict == "fail"


def test_a_mismatch_gives_the_index_both_values_and_an_error_bar(rng):
    x = rng.uniform(-1, 1, (40, 25))
    result = nv.verify_gradient(sines, spoiled((31, 7), 2), x)
    (found,) = result.mismatches
    assert (found.argument, found.index) == ("x", (31, 7))
    assert found.claimed == 2 * np.cos(x[31, 7])
    assert abs(found.measured - np.cos(x[31, 7])) <= found.error_bar < 1e-5
    assert "x[31, 7]: claimed" in str(result)


def test_exhaustive_sees_what_probes_say_they_cannot(rng):
    x = rng.uniform(-1, 1, 3000).astype(np.float32)
    probed = nv.verify_gradient(sines, spoiled(5, 1.05), x)
    assert probed.verdict == "fail" or probed.detection_limit > 0.05
    result = nv.verify_gradient(sines, spoiled(5, 1.05), x, exhaustive=True)
    assert [m.index for m in result.mismatches] == [(5,)]


def test_a_slow_check_shows_progress_on_stderr(monkeypatch, capsys):
    assert nv.verify_gradient(sines, np.cos, [1, 2])
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(options, "_SLOW_SECONDS", -1)
    nv.verify_gradient(sines, np.cos, [1, 2], progress=False)
    assert capsys.readouterr() == ("", "")
    nv.verify_gradient(sines, np.cos, [1, 2])
    printed = capsys.readouterr()
    assert (printed.out, "Checking" in printed.err) == ("", True)


def in_place(x):
    x += 1
    return (x * x).sum()


@pytest.mark.parametrize(
    ("f", "gradient", "x"),
    [
        pytest.param(lambda x: (x * x).sum(), lambda x: 2 * x, np.float32([0.3, 0.7]), id="single"),
        pytest.param(sines, np.cos, np.float16(1), id="half"),
        pytest.param(np.max, lambda x: [0.5, 0.5], [1, 1], id="tie, shared"),
        pytest.param(np.max, lambda x: [1, 0], [1, 1], id="tie, first"),
        pytest.param(lambda x: np.log(x).sum(), lambda x: 1 / x, [1e-7, 1], id="domain edge"),
        pytest.param(in_place, lambda x: 2 * (x + 1), [1, 2, 3], id="mutation"),
        pytest.param(lambda x: 3.0, np.zeros_like, [1, 2], id="constant"),
        pytest.param(
            lambda x: np.exp(1j * x).sum(), lambda x: 1j * np.exp(1j * x), [0.5, 1], id="complex f"
        ),
        pytest.param(lambda z: (abs(z) ** 2).sum(), lambda z: 2 * z, [1 + 2j, 3j], id="complex x"),
        pytest.param(lambda x: x.sin().sum(), torch.cos, torch.ones(3), id="torch"),
        pytest.param(sines, np.cos, np.array([1, 2], ">f4"), id="big-endian"),
    ],
)
def test_right_gradients_pass_and_tripled_ones_fail(f, gradient, x):
    assert nv.verify_gradient(f, gradient, x).verdict == "pass"
    wrong = nv.verify_gradient(f, lambda x: 3 * np.asarray(gradient(x)) + 0.5, x)
    assert wrong.verdict == "fail"


@pytest.mark.parametrize(("slope", "passes"), [(0, 1), (0.5, 1), (1, 1), (3, 0), (-0.1, 0)])
def test_any_slope_between_the_one_sided_ones_passes(slope, passes):
    result = nv.verify_gradient(lambda x: np.maximum(x, 0).sum(), lambda x: [slope], [0])
    assert result.verdict == ("pass" if passes else "fail")


def test_a_tiny_gradient_is_not_zero():
    assert nv.verify_gradient(lambda x: 1e-9 * x @ x, np.zeros_like, [1, 2]).cause == "missing"


def test_an_unwanted_average_over_time_steps_is_named():
    case = CASES["rnn_3_percent_f32"]
    steps = len(case.x)
    result = nv.verify_gradient(case.f, lambda x: case.grad(x) / np.float32(1.03 * steps), case.x)
    assert (result.cause, result.factor) == ("scale", 1 / steps)
    assert f"{steps} is a dimension" in str(result)


def test_slight_noise_is_allowed_for(rng):
    def noisy(x):
        return sines(x) + 1e-8 * rng.standard_normal()

    x = rng.standard_normal(10)
    right = nv.verify_gradient(noisy, np.cos, x)
    assert right.verdict == "pass"
    assert "slightly random" in str(right)
    assert nv.verify_gradient(noisy, spoiled(..., 1.01), x).cause == "scale"


def test_dropout_left_on_is_inconclusive_and_says_so(rng):
    def dropped(x):
        return sines(x * (rng.random(x.shape) < 0.9))

    result = nv.verify_gradient(dropped, np.cos, rng.standard_normal(50))
    assert result.verdict == "inconclusive"
    assert "dropout" in str(result)


@pytest.mark.parametrize(
    ("f", "x", "advice"),
    [
        (lambda x: np.float32(1e7) + sines(x), np.float32([1e-3, 2e-3]), "float64"),
        (lambda x: np.nan, [1.0], "in its domain"),
    ],
)
def test_what_cannot_be_measured_is_inconclusive_with_advice(f, x, advice):
    result = nv.verify_gradient(f, np.cos, x)
    assert result.verdict == "inconclusive"
    assert advice in str(result)
    with pytest.raises(AssertionError, match="inconclusive"):
        nv.assert_gradient(f, np.cos, x)


def test_nested_arguments_each_get_a_verdict(rng):
    x = {"w": rng.standard_normal((3, 2)), "rest": (rng.standard_normal(2), 2.0)}

    def f(x):
        return sines(x["w"] + x["rest"][0]) * x["rest"][1]

    def gradient(x):
        inner = x["w"] + x["rest"][0]
        slopes = np.cos(inner) * x["rest"][1]
        return {"w": slopes, "rest": (slopes.mean(0), sines(inner))}

    result = nv.verify_gradient(f, gradient, x)
    verdicts = {argument.name: argument.verdict for argument in result.arguments}
    assert verdicts == {"x['w']": "pass", "x['rest'][0]": "fail", "x['rest'][1]": "pass"}
    assert result["x['rest'][0]"].factor == 1 / 3


@pytest.mark.parametrize(
    ("gradient", "cause"),
    [
        (lambda x: np.cos(x).T, "transposed"),
        (lambda x: np.cos(x).T.reshape(x.shape), "transposed"),
        (lambda x: np.sin(x).T, "shape"),
        (lambda x: np.cos(x).sum(0), "shape"),
        (lambda x: np.cos(x) - np.cos(x).mean(0), "axis"),
        (lambda x: np.cos(x) + x, None),
    ],
)
def test_causes(rng, gradient, cause):
    result = nv.verify_gradient(sines, gradient, rng.standard_normal((4, 6)))
    assert (result.verdict, result.cause) == ("fail", cause)


def test_an_assertion_is_a_few_lines(rng):
    x = rng.standard_normal((30, 30))
    assert nv.assert_gradient(sines, np.cos, x).verdict == "pass"
    with pytest.raises(AssertionError, match="sign") as raised:
        nv.assert_gradient(sines, spoiled(..., -1), x)
    assert len(str(raised.value).splitlines()) <= 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((sines, np.ones(2), [1, 2]), "grad_f must be a function"),
        ((np.sin, np.cos, [1, 2]), "must return a scalar"),
        ((lambda x: None, np.cos, [1]), "must return one number"),
        ((sines, lambda x: None, [1]), "must return an array"),
        ((sines, np.cos, []), "empty"),
        ((sines, lambda x: np.cos(x) + 5j, [1]), "imaginary part"),
        ((sines, np.cos, [1, np.nan]), "finite"),
        ((lambda x: 0, lambda x: {"b": 1}, {"a": 1}), "must mirror"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(nv.InputError, match=message):
        nv.verify_gradient(*arguments)
