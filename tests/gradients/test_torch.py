"""verify_backward with torch."""

import copy
import random

import pytest
import torch
from torch import nn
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
