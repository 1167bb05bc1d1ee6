"""Score and time gradient checkers on the same cases, each with its defaults.

    python benchmarks/gradient_checkers.py [score] [speed]

`score` uses both sets of labelled cases in tests/. `speed` checks a dense layer of 100,000
parameters, and needs an otherwise idle machine.
"""

import os
import statistics
import sys
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # these force a slower BLAS kernel
    os.environ.pop(variable, None)
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import gradient_cases  # noqa: E402
import jax  # noqa: E402
import more_gradient_cases  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402
from jax.test_util import check_grads  # noqa: E402
from scipy.optimize import check_grad  # noqa: E402
from torch.autograd.gradcheck import GradcheckError  # noqa: E402

import nnvitals as nv  # noqa: E402

ONE_BY_ONE = 5000  # entries, above which a checker that visits each one is not run


def ours(f, grad, x):
    return nv.verify_gradient(f, grad, x, progress=False).verdict


def with_torch(f, grad, x, fast):
    if not fast and x.size > ONE_BY_ONE:
        return "not run"

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x = x.numpy(force=True).copy()
            return torch.tensor(f(ctx.x.copy()), dtype=x.dtype)

        @staticmethod
        def backward(ctx, incoming):
            return incoming * torch.tensor(np.array(grad(ctx.x.copy()), x.dtype))

    def limited(x):  # to word a failure, the fast mode runs the slow one
        nonlocal calls
        calls += 1
        if calls > 2 * ONE_BY_ONE + 100:
            raise GradcheckError
        return Function.apply(x)

    calls = 0
    torch.manual_seed(0)
    tensor = torch.tensor(x, requires_grad=True)
    options = {"fast_mode": fast, "raise_exception": False, "check_undefined_grad": False}
    return "pass" if torch.autograd.gradcheck(limited, tensor, **options) else "fail"


def with_jax(f, grad, x):
    def call(function, shape, at):
        def on_host(at):
            return np.array(function(np.array(at)), x.dtype)

        return jax.pure_callback(on_host, jax.ShapeDtypeStruct(shape, x.dtype), at)

    fn = jax.custom_vjp(lambda at: call(f, (), at))
    fn.defvjp(lambda at: (fn(at), at), lambda at, incoming: (incoming * call(grad, x.shape, at),))
    with suppress(AssertionError):
        check_grads(fn, (x,), order=1, modes=["rev"])
        return "pass"
    return "fail"


def with_scipy(f, grad, x):
    """check_grad gives no verdict, so its error is held against 1e-4 of the gradient's norm."""
    if x.size > ONE_BY_ONE:
        return "not run"

    def flat(function):
        return lambda at: np.array(function(at.reshape(x.shape).copy())).ravel()

    error = check_grad(flat(f), flat(grad), x.ravel())
    return "pass" if error <= 1e-4 * np.linalg.norm(grad(x.copy())) else "fail"


CHECKERS = {
    "nnvitals": ours,
    "torch `gradcheck`": lambda *case: with_torch(*case, fast=False),
    "torch `fast_mode`": lambda *case: with_torch(*case, fast=True),
    "JAX `check_grads`": with_jax,
    "SciPy `check_grad`": with_scipy,
}


def run(checker, case):
    calls = []
    verdict = checker(lambda x: calls.append(None) or case.f(x), case.grad, case.x.copy())
    return case.correct, verdict, len(calls)


def score():
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore")
    cases = gradient_cases.CASES + more_gradient_cases.CASES
    right = sum(case.correct for case in cases)
    print(f"{right} right and {len(cases) - right} wrong gradients\n")
    print("| Checker | False alarms | Missed bugs | Inconclusive | Not run | Median evaluations |")
    print("|---" * 6 + "|")
    for name, checker in CHECKERS.items():
        runs = [run(checker, case) for case in cases]
        outcomes = [(correct, verdict) for correct, verdict, _ in runs]
        verdicts = [verdict for _, verdict in outcomes]
        counts = [
            outcomes.count((True, "fail")),
            outcomes.count((False, "pass")),
            *map(verdicts.count, ("inconclusive", "not run")),
            statistics.median_low(calls for *_, calls in runs if calls),
        ]
        print(f"| {name} |", " | ".join(map(str, counts)), "|", flush=True)


def seconds_for(check, repeats):
    def once():
        start = time.perf_counter()
        assert check()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(repeats))


def speed():
    torch.manual_seed(0)
    parameters = tuple(torch.nn.Linear(399, 250).double().parameters())
    print("| Batch | nnvitals | torch `gradcheck` | torch `fast_mode` |\n|---|---|---|---|")
    for batch in (2, 8):
        x = torch.randn(batch, 399, dtype=torch.float64)
        layer = partial(torch.nn.functional.linear, x)
        gradcheck = partial(torch.autograd.gradcheck, layer, parameters)
        own = seconds_for(partial(nv.verify_backward, layer, *parameters), 5)
        peers = seconds_for(gradcheck, 1), seconds_for(partial(gradcheck, fast_mode=True), 5)
        cells = (f"{taken:.3g} s, {taken / own:.3g}x ours" for taken in peers)
        print(f"| {batch} | {own:.3g} s |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "score"]:
        {"score": score, "speed": speed}[part]()
