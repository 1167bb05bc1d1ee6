"""verify_backward with torch."""

import copy
import random

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_operations import NAMES, ScaledBackward, build

import nnvitals as nv


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def sine(backward=lambda x, g: g * x.cos(), jvp=lambda x, t: t * x.cos()):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, gradient):
            return backward(*ctx.saved_tensors, gradient)

        @staticmethod
        def jvp(ctx, tangent):
            return jvp(*ctx.saved_tensors, tangent)

    return Sine


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_built_in_operations_pass_and_fail_once_scaled(name, dtype):
    fn, args = build(name, dtype)
    assert nv.verify_backward(fn, *args).verdict == "pass"
    assert nv.verify_backward(ScaledBackward(fn, 1.05), *args).verdict == "fail"


@pytest.mark.parametrize(
    ("backward", "cause", "words"),
    [
        (lambda x, g: -g * x.cos(), "sign", "reversed"),
        (lambda x, g: g * x.cos() / 4, "scale", "4 is a dimension"),
        (lambda x, g: (g * x.cos()).T, "transposed", "swap"),
        (lambda x, g: None, "missing", "missing"),
        (lambda x, g: g * x.cos() / 0, "non-finite", "NaN or infinite"),
        (lambda x, g: (g * x.cos())[:3], "shape", r"\[3, 4\]"),
        (lambda x, g: x.cos(), None, "incoming gradient"),
    ],
)
def test_mistakes_in_a_function_are_named(backward, cause, words):
    x = torch.randn(4, 4)
    assert nv.verify_backward(sine(backward), x).cause == cause
    with pytest.raises(AssertionError, match=words):
        nv.assert_backward(sine(backward).apply, x)


def test_a_backward_that_ignores_a_scalar_incoming_gradient_fails():
    class Total(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.sum())
        backward = staticmethod(lambda ctx, gradient: torch.ones(3))

    assert nv.verify_backward(Total, torch.randn(3)).verdict == "fail"


@pytest.mark.parametrize("factor", [3, 2])
def test_a_custom_op(factor):
    @torch.library.custom_op(f"nnvitals_tests::cube{factor}", mutates_args=())
    def cube(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(x.numpy(force=True) ** 3)

    cube.register_autograd(
        lambda ctx, gradient: gradient * factor * ctx.saved_tensors[0] ** 2,
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    result = nv.verify_backward(cube, torch.randn(5))
    assert (result.verdict, result.factor) == (("pass", None) if factor == 3 else ("fail", 2 / 3))


@pytest.mark.parametrize("size", [5, 5000])
def test_forward_mode(size):
    x, wrong = torch.randn(size, dtype=torch.float64), sine(jvp=lambda x, t: 2 * t * x.cos())
    assert nv.verify_backward(sine(), x, mode="both")
    assert nv.verify_backward(wrong, x)
    result = nv.verify_backward(wrong, x, mode="both")
    assert (result["args[0]"].verdict, result["forward mode, args[0]"].factor) == ("pass", 2)


def test_second_order():
    x, detached = torch.randn(5), sine(lambda x, g: g * x.detach().cos())
    assert nv.verify_backward(sine(), x, order=2)
    assert nv.verify_backward(detached, x)
    assert nv.verify_backward(detached, x, order=2)["second order, args[0]"].cause == "missing"


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128], ids=str)
def test_a_forgotten_conjugate(dtype):
    z = torch.randn(6, dtype=dtype)
    assert nv.verify_backward(sine(lambda z, g: g * z.cos().conj()), z, mode="both")
    assert nv.verify_backward(sine(), z).verdict == "fail"


def test_nested_arguments_keywords_and_outputs():
    def fn(pair, index, *, scale):
        wrong = sine(lambda x, g: -g * x.cos()).apply(pair["b"])
        return {"sum": (pair["a"][index] * scale, wrong), "label": index}

    pair = {"a": torch.randn(4), "b": torch.randn(3)}
    result = nv.verify_backward(fn, pair, torch.tensor([0, 2]), kwargs={"scale": torch.ones(())})
    assert {argument.name: argument.cause for argument in result.arguments} == {
        "args[0]['a']": None,
        "args[0]['b']": "sign",
        "kwargs['scale']": None,
    }


def test_a_module_gets_a_verdict_for_each_parameter():
    model = nn.Sequential(nn.Linear(5, 6), ScaledBackward(nn.Tanh(), 2), nn.Linear(6, 3))
    model[2].bias.requires_grad_(False)
    result = nv.verify_backward(model, torch.randn(4, 5))
    found = {argument.name: argument.cause for argument in result.arguments}
    assert found == {"0.weight": "scale", "0.bias": "scale", "2.weight": None}


@pytest.mark.parametrize("wrapped", [False, True])
def test_nothing_of_the_callers_changes(wrapped):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.ReLU(inplace=True))
    x = torch.randn(6, 4, requires_grad=True)
    model(x).sum().backward()

    def state():
        gradients = [tensor.grad for tensor in (x, *model.parameters())]
        return copy.deepcopy([x, model.state_dict(), gradients, torch.get_rng_state()])

    before, generator = state(), random.getstate()
    fn = (lambda x: model(x.mul_(2)) * random.random()) if wrapped else model
    result = nv.verify_backward(fn, x)
    torch.testing.assert_close(state(), before, rtol=0, atol=0)
    assert (result.verdict, random.getstate()) == ("pass", generator)
    assert "dropout" in str(result)


def test_a_kernel_meets_the_callers_strides():
    assumes_contiguous = sine(lambda x, g: g * x.as_strided(x.shape, (x.shape[1], 1)).cos())
    x = torch.randn(3, 5)
    assert nv.verify_backward(assumes_contiguous, x)
    assert nv.verify_backward(assumes_contiguous, x.T).verdict == "fail"
    assert nv.verify_backward(torch.sin, torch.randn(3).expand(2, 3))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_with_a_reference(dtype):
    x, wrong = torch.randn(64, 64).to(dtype), sine(lambda x, g: 1.05 * g * x.cos())
    assert nv.verify_backward(sine(), x, reference=torch.sin)
    assert nv.verify_backward(wrong, x, reference=torch.sin).verdict == "fail"
    assert "forward pass" in str(nv.verify_backward(sine(), x, reference=torch.cos))


def test_array_outputs_need_no_jacobian():
    result = nv.verify_backward(torch.tanh, torch.randn(30_000, dtype=torch.float64))
    assert result.verdict == "pass"
    assert result.evaluations < 300


def test_it_works_where_gradients_are_switched_off():
    with torch.no_grad():
        assert nv.verify_backward(torch.sin, torch.randn(3))
    with torch.inference_mode():
        assert nv.verify_backward(torch.sin, torch.randn(3))


@pytest.mark.parametrize(
    ("fn", "argument", "keywords", "message"),
    [
        (torch.sin, torch.arange(3), {}, "no floating-point"),
        (torch.argmax, torch.ones(3), {}, "returned no floating-point"),
        (torch.sin, torch.eye(3).to_sparse(), {}, "dense tensor"),
        (torch.sin, torch.ones(3), {"mode": "backward"}, "reverse, forward, both"),
        (torch.sin, torch.ones(3), {"order": 3}, "1 or 2"),
        (nn.LazyLinear(2), torch.ones(3), {}, "lazy"),
        (nn.Linear(3, 2), torch.ones(3), {"reference": torch.sin}, "no parameter"),
    ],
)
def test_bad_input(fn, argument, keywords, message):
    with pytest.raises(nv.InputError, match=message):
        nv.verify_backward(fn, argument, **keywords)


@pytest.mark.parametrize("factor", [1, -1])
def test_parameters_may_reach_the_function_through_their_module(factor):
    model, x = nn.Linear(5, 2), torch.randn(3, 5)
    before = model.weight.data_ptr(), model.weight.tolist()
    fn = sine(lambda x, g: factor * g * x.cos()).apply
    result = nv.verify_backward(lambda *_: fn(model(x)), *model.parameters())
    assert (result.verdict, result.cause) == (("pass", None) if factor == 1 else ("fail", "sign"))
    assert (model.weight.data_ptr(), model.weight.tolist()) == before


@pytest.mark.parametrize(
    ("fn", "keywords", "words"),
    [
        (lambda x: torch.ones(2, requires_grad=True).sin(), {}, "no output depends"),
        (torch.log, {}, "NaN"),
        (lambda x: (x.sin(), x.cos()), {"reference": torch.sin}, "differ in shape"),
    ],
)
def test_a_check_that_would_leave_something_out_is_inconclusive(fn, keywords, words):
    result = nv.verify_backward(fn, torch.randn(20), **keywords)
    assert (result.verdict, words in str(result)) == ("inconclusive", True)


def test_tensors_that_are_not_checked_are_named():
    assert "grad: args[0]." in str(nv.verify_backward(nn.Linear(2, 2), torch.randn(2)))


class Checkpointed(nn.Sequential):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False)


@pytest.mark.parametrize("wrap", [torch.jit.script, nn.DataParallel, Checkpointed])
def test_wrapped_modules(wrap):
    model = nn.Sequential(nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 2)).double()
    assert nv.verify_backward(wrap(model), torch.randn(3, 5).double(), order=2)


def test_weights_and_generators_that_a_call_changes_are_put_back():
    table, generator = nn.Embedding(3, 4, max_norm=0.1), torch.Generator().manual_seed(0)
    before = table.weight.tolist(), generator.get_state().tolist()

    def fn(x, generator):
        return x * table(torch.tensor(1)) * torch.rand(4, generator=generator)

    assert nv.verify_backward(fn, torch.randn(4), generator)
    assert (table.weight.tolist(), generator.get_state().tolist()) == before


@pytest.mark.parametrize("fill", [-1e9, -torch.inf])
def test_masked_outputs_and_empty_arguments(fill):
    mask = torch.ones(4, 4).triu(1).bool()
    arguments = torch.randn(4, 4), torch.empty(0)
    assert nv.verify_backward(lambda x, e: x.sin().masked_fill(mask, fill) + e.sum(), *arguments)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_half_precision_that_saturates_or_crosses_kinks_is_no_false_alarm(dtype, seed):
    torch.manual_seed(seed)
    x = (2 * torch.randn(8, 16)).to(dtype)
    model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU()).to(dtype)
    for fn in torch.tanh, torch.sigmoid, model:
        assert nv.verify_backward(fn, x, reference=fn).verdict != "fail"
        wrong = ScaledBackward(fn, 1.5)
        assert nv.verify_backward(wrong, x, reference=wrong).verdict == "fail"


def test_autocast_is_recognised():
    def mixed(x, weight):
        with torch.autocast("cpu", torch.bfloat16):
            return nn.functional.linear(x, weight).float()

    arguments, reference = (torch.randn(8, 16), torch.randn(4, 16)), nn.functional.linear
    result = nv.verify_backward(mixed, *arguments, reference=reference)
    assert (result.verdict, "autocast" in str(result)) == ("pass", True)
    assert nv.verify_backward(mixed, *arguments).verdict != "fail"
    wrong = ScaledBackward(mixed, 1.2)
    assert nv.verify_backward(wrong, *arguments, reference=reference).cause == "scale"
