"""The verifier on both sets of labelled cases."""

import gradient_cases
import more_gradient_cases
import numpy as np
import pytest
import torch

import nnvitals as nv

FIRST, SECOND = gradient_cases.CASES, more_gradient_cases.CASES
# From the bugs planted in the first set. The others fit no cause, so none may be named.
CAUSES = {
    "solar_force_not_gradient": "sign",
    "cross_entropy_no_mean": "scale",
    "fast_sines_halved": "scale",
    "tiny_logdet_halved": "scale",
    "rosenbrock_0.1_percent": "scale",
    "rnn_3_percent_f32": "scale",
    "relu_network_3_percent_f32": "scale",
    "attention_no_scale_f32": "axis",  # x stacks q, k and v, and the gradient of v is right
    "attention_transposed": "axis",  # only that of k is wrong
    "leaky_relu_no_leak": "missing",
    "log_cosh_100k_tail_f32": "missing",
    "log_cosh_100k_one_zero": "missing",
    "logdet_one_entry_f32": "isolated",
    "entropy_clamped": "isolated",
    "offset_one_entry": "isolated",
    "softplus_overflow_f32": "non-finite",
    "sinc_at_zero": "non-finite",
}


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def true_causes(case, claimed, truth):
    """Every cause that is a true statement about claimed - truth."""
    if not np.isfinite(claimed).all():
        return {"non-finite"}
    slack = (2e-4 if case.x.dtype == np.float32 else 1e-7) * np.abs(truth)
    slack += (3e-5 if case.x.dtype == np.float32 else 1e-10) * np.abs(truth).mean()
    error = claimed - truth
    wrong = np.abs(error) > slack
    factor = np.vdot(claimed, truth) / (np.vdot(truth, truth) or np.inf)
    is_multiple = factor and (np.abs(claimed - factor * truth) <= 10 * abs(factor) * slack).all()
    axes = range(truth.ndim)
    holds = {
        "missing": not claimed[wrong].any(),
        "sign": is_multiple and np.isclose(factor, -1, 1e-3),
        "scale": is_multiple and not np.isclose(factor, -1, 1e-3),
        "transposed": any(
            (np.abs(undone.reshape(truth.shape) - truth) <= 10 * slack).all()
            for undone in (claimed.T, claimed.reshape(truth.shape[::-1]).T)
        ),
        "isolated": wrong.sum() <= 5,
        "axis": any((np.ptp(error, axis) <= 10 * slack.max(axis)).all() for axis in axes)
        or (truth.ndim > 1 and any(not np.moveaxis(wrong, a, -1).any(0).all() for a in axes)),
    }
    return {cause for cause, is_true in holds.items() if is_true}


def autodiff(case):
    x = torch.tensor(case.x, dtype=torch.float64, requires_grad=True)
    return torch.autograd.grad(more_gradient_cases.FORMULAS[case.name](torch, x), x)[0].numpy()


def expected(case):
    return "pass" if case.correct else "fail"


@each(FIRST)
def test_the_verdict_and_cause_are_right_for_twenty_seeds(case):
    before = case.x.copy()
    results = [nv.verify_gradient(case.f, case.grad, case.x, seed=seed) for seed in range(20)]
    assert {(r.verdict, r.cause) for r in results} == {(expected(case), CAUSES.get(case.name))}
    np.testing.assert_array_equal(case.x, before)


@each([case for case in SECOND if case.name.startswith("rectifier_at_zero")])
def test_thousands_of_entries_on_kinks_pass_for_any_seed(case):
    assert all(nv.verify_gradient(case.f, case.grad, case.x, seed=seed) for seed in range(5))


@each(SECOND)
def test_the_label_verdict_and_cause_agree_with_autodiff(case):
    truth, claimed = autodiff(case), case.grad(case.x)
    result = nv.verify_gradient(case.f, case.grad, case.x)
    assert result.verdict == expected(case)
    tolerance = 1e-4 if case.x.dtype == np.float32 else 1e-7
    agrees = np.allclose(claimed, truth, tolerance, tolerance * np.median(np.abs(truth)))
    assert agrees == case.correct or (case.kind == "stationary" and abs(claimed).max() < 1e-12)
    if not case.correct:
        assert result.cause in {None, *true_causes(case, claimed, truth)}
        if case.kind in ("sign", "scale", "transposed"):
            assert result.cause == case.kind


@each([case for case in FIRST + SECOND if case.x.dtype == np.float64])
def test_units_do_not_matter(case):
    for of_f, of_x in (1e-8, 1), (1e8, 1), (1, 1e-8), (1, 1e8):
        result = nv.verify_gradient(
            lambda x, a=of_f, b=of_x: a * case.f(x / b),
            lambda x, a=of_f, b=of_x: a / b * case.grad(x / b),
            case.x * of_x,
        )
        assert result.verdict == expected(case), (of_f, of_x)
