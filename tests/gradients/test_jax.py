"""verify_backward with JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import nnvitals as nv


def sine(backward=lambda x, g: g * jnp.cos(x)):
    fn = jax.custom_vjp(lambda x: jnp.sin(x))
    fn.defvjp(lambda x: (fn(x), x), lambda x, g: (backward(x, g),))
    return fn


@pytest.fixture
def x(rng):
    return jnp.asarray(rng.standard_normal((4, 4)))


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize(
    ("backward", "verdict", "cause"),
    [
        (lambda x, g: g * jnp.cos(x), "pass", None),
        (lambda x, g: -g * jnp.cos(x), "fail", "sign"),
        (lambda x, g: 1.01 * g * jnp.cos(x), "fail", "scale"),
        (lambda x, g: None, "fail", "missing"),
        (lambda x, g: g[0], "fail", "shape"),
    ],
)
def test_custom_vjp(rng, double, backward, verdict, cause):
    with jax.enable_x64(double):
        result = nv.verify_backward(sine(backward), jnp.asarray(rng.standard_normal((4, 4))))
    assert (result.verdict, result.cause) == (verdict, cause)


def test_pytrees_with_settings_and_keys(x):
    @jax.jit
    def layer(parameters, x, key, rate):
        hidden = x @ parameters["w"] + sine(lambda x, g: 2 * g * jnp.cos(x))(parameters["b"])
        return {"out": jnp.tanh(hidden) * jax.random.bernoulli(key, rate, x.shape), "rows": 4}

    result = nv.verify_backward(layer, {"w": x / 2, "b": x[0]}, x, jax.random.key(0), 0.9)
    assert {argument.name: argument.factor for argument in result.arguments} == {
        "args[0]['b']": 2,
        "args[0]['w']": None,
        "args[1]": None,
    }


@pytest.mark.parametrize("factor", [1, 3])
def test_custom_jvp(x, factor):
    fn = jax.custom_jvp(lambda x: jnp.sin(x))
    fn.defjvps(lambda tangent, _, x: factor * tangent * jnp.cos(x))
    result = nv.verify_backward(fn, x, mode="forward")
    assert (result.verdict, result.factor) == (("pass", None) if factor == 1 else ("fail", 3))


def test_second_order(x):
    stopped = sine(lambda x, g: g * jnp.cos(jax.lax.stop_gradient(x)))
    assert nv.verify_backward(jnp.tanh, x, mode="both", order=2)
    assert nv.verify_backward(stopped, x)
    assert nv.verify_backward(stopped, x, order=2).cause == "missing"


def test_complex_numbers_follow_the_convention_of_jax(x):
    z = x[0] + 1j * x[1]
    assert nv.verify_backward(sine(), z)
    assert nv.verify_backward(jnp.abs, z, mode="both", order=2)
    assert nv.verify_backward(sine(lambda z, g: g * jnp.cos(z).conj()), z).verdict == "fail"


def test_bfloat16_with_a_reference(x):
    half, wrong = x.astype(jnp.bfloat16), sine(lambda x, g: 1.25 * g * jnp.cos(x))
    assert nv.verify_backward(sine(), half, reference=jnp.sin)
    assert nv.verify_backward(wrong, half, reference=jnp.sin).verdict == "fail"


def test_numbers_and_numpy_arrays_are_taken_as_jax_takes_them():
    assert nv.verify_backward(jnp.sin, 1.0)
    assert nv.verify_backward(jnp.sin, np.linspace(0, 1, 5))


def test_verify_gradient_takes_jax_arrays(x):
    def loss(x):
        return jax.nn.logsumexp(x)

    assert nv.verify_gradient(loss, jax.grad(loss), x)
    assert nv.verify_gradient(loss, jax.grad(loss), np.asarray(x, np.float64))
    assert nv.verify_gradient(loss, lambda x: -jax.grad(loss)(x), x).cause == "sign"
