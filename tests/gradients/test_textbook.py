import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import nnvitals as nv

X = (1, -2, 3)


def square(x):
    return (x**2).sum()


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_relative_error_ignores_the_scale_of_f(scale):
    error = nv.gradient_check(lambda x: scale * square(x), lambda x: scale * 3 * x, X)
    assert type(error) is float
    assert error == pytest.approx(0.2, rel=1e-9)


def test_zero_gradients_agree_and_no_epsilon_hides_a_tiny_one():
    assert nv.gradient_check(lambda x: 7, np.zeros_like, X) == 0.0
    assert nv.gradient_check(lambda x: 7, lambda x: 1e-300 * x, X) == 1.0


def test_differences_are_central_with_the_given_step():
    # For x^3 they give exactly 3x^2 + h^2.
    assert nv.numerical_gradient(lambda x: (x**3).sum(), X, h=0.5).tolist() == [3.25, 12.25, 27.25]


def test_agrees_with_autograd(rng):
    x = torch.tensor(rng.standard_normal((4, 5)), requires_grad=True)
    x.logsumexp(1).prod().backward()
    estimate = nv.numerical_gradient(lambda z: torch.tensor(z).logsumexp(1).prod(), x.detach())
    np.testing.assert_allclose(estimate, x.grad, rtol=1e-7)


@given(st.data(), st.sampled_from([np.int8, np.int64, np.float16, np.float32, np.float64]))
def test_any_shape_and_type_is_differentiated_in_float64(data, dtype):
    shapes = array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
    x = data.draw(arrays(dtype, shapes, elements=st.integers(-100, 100))).T
    gradient = nv.numerical_gradient(square, x)
    assert (gradient.shape, gradient.dtype) == (x.shape, np.float64)
    np.testing.assert_allclose(gradient, 2.0 * x, atol=1e-4)


def test_functions_may_write_to_their_argument():
    def f(x):
        x += 1
        return square(x)

    def grad(x):
        x += 1
        x *= 2
        return x

    x = np.array([1.0, -2.0, 3.0])
    assert nv.gradient_check(f, grad, x) < 1e-9
    assert x.tolist() == [1, -2, 3]


def test_a_buffer_shared_by_f_and_its_gradient():
    buffer = np.empty(3)
    f, grad = (lambda x: np.sin(x, out=buffer).sum()), (lambda x: np.cos(x, out=buffer))
    assert nv.gradient_check(f, grad, X) < 1e-9


def test_an_error_in_f_passes_through_and_leaves_x_alone():
    def f(x):
        x[:] = 0
        raise KeyError("mine")

    x = np.ones(2)
    with pytest.raises(KeyError, match="mine"):
        nv.numerical_gradient(f, x)
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grad_f": lambda x: x[:, None]}, r"shape \(3, 1\), but x has shape \(3,\)"),
        ({"grad_f": lambda x: x * np.nan}, r"grad_f\(x\) must be finite"),
        ({"grad_f": lambda x: None}, "got None"),
        ({"f": lambda x: x**2}, "must return a scalar"),
        ({"f": lambda x: np.inf if x[1] < -2 else 0}, r"x\[1\] moved by -1e-05.*finite"),
        ({"f": lambda x: 1j}, "not complex"),
        ({"x": [1, np.inf]}, r"is inf at index \[1\]"),
        ({"x": ["1", "2"]}, "array of numbers"),
        ({"x": [[1], [2, 3]]}, "array of numbers"),
        ({"h": 0}, "positive"),
        ({"h": -1e-5}, "positive"),
        ({"h": np.nan}, "finite"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(nv.Error, match=message) as caught:
        nv.gradient_check(**{"f": square, "grad_f": lambda x: 2 * x, "x": X} | change)
    assert isinstance(caught.value, ValueError)
