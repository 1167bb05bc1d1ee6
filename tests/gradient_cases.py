"""Labelled cases for scoring gradient checkers.

Each case pairs a scalar function with a claimed gradient at one point. ``correct`` says
whether the claim is right there, and ``kind`` names the difficulty (for a correct claim)
or the planted bug (for a wrong one).

When ``x`` is float32, ``f`` and ``grad`` cast their argument to float32, like a kernel that
has no double-precision version. Some functions overwrite their argument, so hand each
checker its own copy of ``x``.

The cases are model-labelled, and each label was checked against float64 autodiff of ``f``.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[np.floating[Any]]
Function = Callable[[Array], Any]
Problem = tuple[Function, Function, Array]

F32, F64 = np.float32, np.float64


@dataclass(frozen=True, eq=False)
class Case:
    """A function, a claimed gradient, a point, and the truth about the claim."""

    name: str
    f: Callable[[Array], float]
    grad: Callable[[Array], Array]
    x: Array
    correct: bool
    kind: str


def _normal(seed: int, *shape: int, dtype: DTypeLike = F64) -> Array:
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def _uniform(seed: int, low: float, high: float, *shape: int, dtype: DTypeLike = F64) -> Array:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def _integers(seed: int, high: int, *shape: int) -> NDArray[np.int64]:
    return np.random.default_rng(seed).integers(high, size=shape)


def _softmax(z: Array, axis: int = -1) -> Array:
    e = np.exp(z - z.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def _single_precision(function: Function) -> Function:
    @wraps(function)
    def pinned(x: Array) -> Any:
        return function(np.asarray(x, dtype=F32))

    return pinned


def _case(name: str, kind: str, problem: Problem, correct: bool) -> Case:
    f, grad, x = problem
    if x.dtype == F32:
        f, grad = _single_precision(f), _single_precision(grad)
    return Case(name, f, grad, x, correct, kind)


def _right(name: str, kind: str, problem: Problem) -> Case:
    return _case(name, kind, problem, correct=True)


def _wrong(name: str, kind: str, problem: Problem) -> Case:
    return _case(name, kind, problem, correct=False)


def _affine(problem: Problem, scale: float = 1.0, offset: float = 0.0) -> Problem:
    """Replace f by ``scale * f + offset`` and adjust the gradient to match."""
    f, grad, x = problem
    return (lambda z: scale * f(z) + offset), (lambda z: scale * grad(z)), x


def _spoil(problem: Problem, factor: float, where: Any = ...) -> Problem:
    """Multiply the selected gradient entries by ``factor``, leaving f alone."""
    f, grad, x = problem

    def spoiled(z: Array) -> Array:
        g = np.array(grad(z))
        g[where] *= factor
        return g

    return f, spoiled, x


def _cross_entropy(dtype: DTypeLike = F64, bug: str = "") -> Problem:
    rows = classes = 12
    onehot = np.eye(classes, dtype=dtype)[_integers(1, classes, rows)]

    def f(z: Array) -> Any:
        return -(onehot * np.log(_softmax(z))).sum() / rows

    def grad(z: Array) -> Array:
        g = _softmax(z, axis=0 if bug == "axis" else 1) - onehot
        return g if bug == "no_mean" else g / rows

    return f, grad, 2 * _normal(2, rows, classes, dtype=dtype)


def _layer_norm(dtype: DTypeLike = F64, width: int = 32, bug: str = "") -> Problem:
    weight = _normal(3, 4, width, dtype=dtype)

    def normalise(x: Array, ddof: int = 0) -> tuple[Array, Array]:
        std = np.sqrt(x.var(axis=1, keepdims=True, ddof=ddof) + 1e-5)
        return (x - x.mean(axis=1, keepdims=True)) / std, std

    def f(x: Array) -> Any:
        return (weight * normalise(x)[0]).sum()

    def grad(x: Array) -> Array:
        y, std = normalise(x, ddof=int(bug == "unbiased"))
        g = weight - weight.mean(axis=1, keepdims=True)
        if bug != "no_variance":
            g = g - y * (weight * y).mean(axis=1, keepdims=True)
        return g / std

    return f, grad, _normal(4, 4, width, dtype=dtype)


def _attention(dtype: DTypeLike = F64, bug: str = "") -> Problem:
    tokens, width = 8, 6
    weight, scale = _normal(5, tokens, width, dtype=dtype), width**-0.5

    def f(x: Array) -> Any:
        q, k, v = x
        return (weight * (_softmax(scale * q @ k.T) @ v)).sum()

    def grad(x: Array) -> Array:
        q, k, v = x
        p = _softmax(scale * q @ k.T)
        dp = weight @ v.T
        ds = p * (dp - (p * dp).sum(axis=1, keepdims=True))
        ds = ds if bug == "no_scale" else scale * ds
        return np.stack([ds @ k, (ds if bug == "transposed" else ds.T) @ q, p.T @ weight])

    return f, grad, _normal(6, 3, tokens, width, dtype=dtype)


def _conv1d(dtype: DTypeLike = F64, bug: str = "") -> Problem:
    kernel = 0.4 * _normal(7, 5, dtype=dtype)

    def f(x: Array) -> Any:
        return np.tanh(np.correlate(x, kernel, "valid")).sum()

    def grad(x: Array) -> Array:
        dy = 1 - np.tanh(np.correlate(x, kernel, "valid")) ** 2
        if bug == "last_window":
            dy[-1] = 0
        return np.convolve(dy, kernel[::-1] if bug == "flipped" else kernel)

    return f, grad, _normal(8, 200, dtype=dtype)


def _rnn(dtype: DTypeLike = F64, bug: str = "") -> Problem:
    steps, width = 20, 8
    inputs, readout = 0.5 * _normal(9, steps, width, dtype=dtype), _normal(10, width, dtype=dtype)

    def states(w: Array) -> list[Array]:
        h = [np.zeros(width, dtype)]
        for u in inputs:
            h.append(np.tanh(w @ h[-1] + u))
        return h

    def f(w: Array) -> Any:
        return readout @ states(w)[-1]

    def grad(w: Array) -> Array:
        h, dh, g = states(w), readout, np.zeros_like(w)
        for t in range(steps, 8 if bug == "truncated" else 1, -1):
            da = dh * (1 - h[t] ** 2)
            g = np.outer(da, h[t - 1]) + (0 if bug == "overwrite" else g)
            dh = w.T @ da
        return g

    return f, grad, 0.35 * _normal(11, width, width, dtype=dtype)


def _logdet(dtype: DTypeLike = F64, ridge: float = 0.5, rank: int = 6) -> Problem:
    jitter = ridge * np.eye(6, dtype=dtype)

    def f(x: Array) -> Any:
        return 2 * np.log(np.diag(np.linalg.cholesky(x @ x.T + jitter))).sum()

    def grad(x: Array) -> Array:
        return 2 * np.linalg.solve(x @ x.T + jitter, x)

    return f, grad, _normal(12, 6, rank, dtype=dtype)


def _embedding(dtype: DTypeLike = F64, rows: int = 30, bug: str = "") -> Problem:
    ids, target = _integers(13, rows, 60), _normal(14, 60, 10, dtype=dtype)

    def f(table: Array) -> Any:
        return 0.5 * ((table[ids] - target) ** 2).sum()

    def grad(table: Array) -> Array:
        g = np.zeros_like(table)
        if bug == "fancy_index":
            g[ids] += table[ids] - target
        else:
            np.add.at(g, ids, table[ids] - target)
        return g

    return f, grad, _normal(15, rows, 10, dtype=dtype)


def _rosenbrock(x0: Array, bug: str = "") -> Problem:
    def f(x: Array) -> Any:
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    def grad(x: Array) -> Array:
        gap, g = x[1:] - x[:-1] ** 2, np.zeros_like(x)
        g[:-1] = -400 * x[:-1] * gap + (2 if bug == "sign" else -2) * (1 - x[:-1])
        g[1:] += 200 * gap
        return g

    return f, grad, x0


def _ridge_at_optimum(bug: str = "") -> Problem:
    a, b, penalty = _normal(16, 40, 10), _normal(17, 40), 1e-3

    def f(x: Array) -> Any:
        return 0.5 * ((a @ x - b) ** 2).sum() + 0.5 * penalty * (x @ x)

    def grad(x: Array) -> Array:
        return a.T @ (a @ x - b) + (0 if bug == "no_penalty" else penalty * x)

    return f, grad, np.linalg.solve(a.T @ a + penalty * np.eye(10), a.T @ b)


def _leaky_relu(bug: str = "") -> Problem:
    weight, x0 = _normal(18, 50), _normal(19, 50)
    x0[[3, 17, 40]] = 4e-7, -2e-7, 8e-7

    def f(x: Array) -> Any:
        return weight @ np.maximum(x, 0.01 * x)

    def grad(x: Array) -> Array:
        return weight * np.where(x > 0, 1.0, 0.0 if bug == "no_leak" else 0.01)

    return f, grad, x0


def _absolute_error() -> Problem:
    target, gap = _normal(20, 40), _normal(21, 40)
    gap[[0, 9, 22]] = 3e-7, -5e-7, 1e-7
    return (lambda x: np.abs(x - target).sum()), (lambda x: np.sign(x - target)), target + gap


def _row_max() -> Problem:
    weight, x0 = _normal(22, 6), _normal(23, 6, 7)
    x0[:3, 0] = x0[:3, 1:].max(axis=1) + np.array([2e-7, -4e-7, 6e-7])

    def grad(x: Array) -> Array:
        return weight[:, None] * (x == x.max(axis=1, keepdims=True))

    return (lambda x: weight @ x.max(axis=1)), grad, x0


def _relu_network(bug: str = "") -> Problem:
    data, target = _normal(24, 64, 10, dtype=F32), _normal(25, 64, dtype=F32)
    head = 0.3 * _normal(26, 24, dtype=F32)

    def f(w: Array) -> Any:
        return ((np.maximum(data @ w, 0) @ head - target) ** 2).mean()

    def grad(w: Array) -> Array:
        z = data @ w
        dz = np.outer(2 * (np.maximum(z, 0) @ head - target) / len(data), head)
        return data.T @ (dz if bug == "no_mask" else dz * (z > 0))

    return f, grad, 0.3 * _normal(27, 10, 24, dtype=F32)


def _entropy(bug: str = "") -> Problem:
    p0 = _uniform(28, 0.05, 1, 20)
    p0[[2, 11]] = 1e-7, 3e-7

    def grad(p: Array) -> Array:
        return -np.log(np.maximum(p, 1e-6) if bug == "clamped" else p) - 1

    return (lambda p: -(p * np.log(p)).sum()), grad, p0


def _square_roots(dtype: DTypeLike = F64) -> Problem:
    x0 = _uniform(29, 0.1, 2, 15, dtype=dtype)
    x0[4] = 1e-7
    return (lambda x: np.sqrt(x).sum()), (lambda x: 0.5 / np.sqrt(x)), x0


def _sines(frequency: float, dtype: DTypeLike = F64) -> Problem:
    def grad(x: Array) -> Array:
        return frequency * np.cos(frequency * x)

    return (lambda x: np.sin(frequency * x).sum()), grad, _normal(30, 25, dtype=dtype)


def _lennard_jones(bug: str = "") -> Problem:
    """Argon pair energies in joules, for separations in metres."""
    depth, size = 1.65e-21, 3.4e-10

    def f(r: Array) -> Any:
        return 4 * depth * ((size / r) ** 12 - (size / r) ** 6).sum()

    def grad(r: Array) -> Array:
        attraction = (7 if bug == "exponent" else 6) * (size / r) ** 6
        return 4 * depth * (attraction - 12 * (size / r) ** 12) / r

    return f, grad, _uniform(31, 3.2e-10, 7e-10, 18)


def _solar_potential() -> Problem:
    mu = 1.327e20

    def grad(x: Array) -> Array:
        return mu * x / (x**2).sum(axis=1, keepdims=True) ** 1.5

    return (lambda x: -(mu / np.sqrt((x**2).sum(axis=1))).sum()), grad, 1e12 * _normal(32, 8, 3)


def _mixed_units(dtype: DTypeLike = F64) -> Problem:
    unit = np.logspace(-9, 9, 19).astype(dtype)

    def grad(x: Array) -> Array:
        return 2 * (x / unit) / (1 + (x / unit) ** 2) / unit

    x0 = unit * _uniform(33, 0.5, 2, 19, dtype=dtype)
    return (lambda x: np.log1p((x / unit) ** 2).sum()), grad, x0


def _log_cosh(size: int, dtype: DTypeLike = F64) -> Problem:
    return (lambda x: np.log(np.cosh(x)).sum()), np.tanh, _normal(34, size, dtype=dtype)


def _two_blocks(ratio: float, dtype: DTypeLike = F64) -> Problem:
    def f(x: Array) -> Any:
        return (x[:40] ** 2).sum() + ratio * np.sin(x[40:]).sum()

    def grad(x: Array) -> Array:
        return np.concatenate([2 * x[:40], ratio * np.cos(x[40:])])

    return f, grad, _normal(35, 50, dtype=dtype)


def _exponentials(x0: Array) -> Problem:
    weight = _normal(36, *x0.shape)
    return (lambda x: (weight * np.exp(x)).sum()), (lambda x: weight * np.exp(x)), x0


def _one_pass_variance() -> Problem:
    """A small result of subtracting large terms: far noisier than its size suggests."""

    def grad(x: Array) -> Array:
        return 2 * (x - x.mean()) / x.size

    return (lambda x: (x**2).mean() - x.mean() ** 2), grad, 1e4 + _normal(37, 30)


def _in_place_residual() -> Problem:
    target = _normal(38, 12)

    def f(x: Array) -> Any:
        x -= target
        return (x**4).sum()

    return f, (lambda x: 4 * (x - target) ** 3), _normal(39, 12)


def _buffered_cosine() -> Problem:
    buffer = np.empty(16)

    def grad(x: Array) -> Array:
        return np.cos(x, out=buffer)

    return (lambda x: np.sin(x).sum()), grad, _normal(40, 16)


def _naive_softplus() -> Problem:
    x0 = _normal(41, 20, dtype=F32)
    x0[7] = 100

    def grad(x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.exp(x) / (1 + np.exp(x))

    return (lambda x: np.logaddexp(0, x).sum()), grad, x0


def _naive_sinc() -> Problem:
    def grad(x: Array) -> Array:
        with np.errstate(all="ignore"):
            return (np.cos(np.pi * x) - np.sinc(x)) / x

    return (lambda x: np.sinc(x).sum()), grad, np.arange(-8, 9) / 4


_VALLEY = _normal(42, 30)

CASES: list[Case] = [
    _right("cross_entropy", "layer", _cross_entropy()),
    _right("layer_norm", "layer", _layer_norm()),
    _right("attention", "layer", _attention()),
    _right("rnn", "layer", _rnn()),
    _right("logdet_ill_conditioned", "noisy", _logdet(ridge=1e-7, rank=3)),
    _right("one_pass_variance", "noisy", _one_pass_variance()),
    _right("cross_entropy_f32", "float32", _cross_entropy(F32)),
    _right("layer_norm_f32", "float32", _layer_norm(F32)),
    _right("attention_f32", "float32", _attention(F32)),
    _right("conv1d_f32", "float32", _conv1d(F32)),
    _right("rnn_f32", "float32", _rnn(F32)),
    _right("logdet_f32", "float32", _logdet(F32)),
    _right("log_cosh_offset", "offset", _affine(_log_cosh(30), offset=1e9)),
    _right("lennard_jones", "tiny_x", _lennard_jones()),
    _right("exponentials_near_zero", "tiny_x", _exponentials(1e-12 * _normal(43, 10))),
    _right("solar_potential", "huge_x", _solar_potential()),
    _right("conv1d_tiny_gradient", "tiny_gradient", _affine(_conv1d(), scale=1e-10)),
    _right("embedding_huge_gradient", "huge_gradient", _affine(_embedding(), scale=1e12)),
    _right("mixed_units", "mixed_scales", _mixed_units()),
    _right("mixed_units_f32", "mixed_scales", _mixed_units(F32)),
    _right("leaky_relu_near_kink", "kink", _leaky_relu()),
    _right("absolute_error_near_kink", "kink", _absolute_error()),
    _right("row_max_near_tie", "kink", _row_max()),
    _right("relu_network_f32", "kink", _relu_network()),
    _right("entropy_near_zero", "boundary", _entropy()),
    _right("square_roots_near_zero", "boundary", _square_roots()),
    _right("fast_sines", "curvature", _sines(1e5)),
    _right("rosenbrock_minimum", "stationary", _rosenbrock(np.ones(10))),
    _right("ridge_optimum", "stationary", _ridge_at_optimum()),
    _right("log_cosh_100k", "large", _log_cosh(100_000)),
    _right("log_cosh_100k_f32", "large", _log_cosh(100_000, F32)),
    _right("in_place_residual", "mutates_input", _in_place_residual()),
    _right("buffered_cosine", "reused_buffer", _buffered_cosine()),
    _right("exponentials_strided", "non_contiguous", _exponentials(_normal(44, 8, 6).T[::2])),
    _wrong("rosenbrock_term_sign", "sign", _rosenbrock(_VALLEY, "sign")),
    _wrong("solar_force_not_gradient", "sign", _spoil(_solar_potential(), -1)),
    _wrong("cross_entropy_no_mean", "scale", _cross_entropy(bug="no_mean")),
    _wrong("attention_no_scale_f32", "scale", _attention(F32, "no_scale")),
    _wrong("fast_sines_halved", "scale", _spoil(_sines(1e5), 0.5)),
    _wrong("layer_norm_no_variance_f32", "missing_term", _layer_norm(F32, bug="no_variance")),
    _wrong("ridge_no_penalty", "missing_term", _ridge_at_optimum("no_penalty")),
    _wrong("leaky_relu_no_leak", "missing_term", _leaky_relu("no_leak")),
    _wrong("relu_network_no_mask_f32", "missing_term", _relu_network("no_mask")),
    _wrong("attention_transposed", "transposed", _attention(bug="transposed")),
    _wrong("conv1d_flipped_f32", "transposed", _conv1d(F32, "flipped")),
    _wrong("cross_entropy_axis", "wrong_axis", _cross_entropy(bug="axis")),
    _wrong("cross_entropy_axis_f32", "wrong_axis", _cross_entropy(F32, "axis")),
    _wrong("conv1d_last_window", "off_by_one", _conv1d(bug="last_window")),
    _wrong("rnn_truncated", "off_by_one", _rnn(bug="truncated")),
    _wrong(
        "log_cosh_100k_tail_f32", "off_by_one", _spoil(_log_cosh(100_000, F32), 0, np.s_[-160:])
    ),
    _wrong("log_cosh_100k_one_zero", "single_element", _spoil(_log_cosh(100_000), 0, 77_777)),
    _wrong("logdet_one_entry_f32", "single_element", _spoil(_logdet(F32), 0.5, (2, 2))),
    _wrong("entropy_clamped", "single_element", _entropy("clamped")),
    _wrong(
        "offset_one_entry", "single_element", _spoil(_affine(_log_cosh(30), offset=1e9), 0.9, 5)
    ),
    _wrong("embedding_fancy_index", "missing_accumulation", _embedding(bug="fancy_index")),
    _wrong("embedding_rare_repeat", "missing_accumulation", _embedding(F32, 400, "fancy_index")),
    _wrong("rnn_overwrite", "missing_accumulation", _rnn(bug="overwrite")),
    _wrong("tiny_logdet_halved", "tiny_scale_bug", _spoil(_affine(_logdet(), scale=1e-8), 0.5)),
    _wrong("lennard_jones_exponent", "tiny_scale_bug", _lennard_jones("exponent")),
    _wrong("layer_norm_unbiased", "small_relative", _layer_norm(width=768, bug="unbiased")),
    _wrong("rosenbrock_0.1_percent", "small_relative", _spoil(_rosenbrock(_VALLEY), 1.001)),
    _wrong("rnn_3_percent_f32", "small_relative", _spoil(_rnn(F32), 1.03)),
    _wrong("relu_network_3_percent_f32", "small_relative", _spoil(_relu_network(), 0.97)),
    _wrong("small_block_sign", "small_block", _spoil(_two_blocks(1e-7), -1, np.s_[40:])),
    _wrong("small_block_f32", "small_block", _spoil(_two_blocks(2e-3, F32), 2, np.s_[40:])),
    _wrong("mixed_units_large_end", "small_block", _spoil(_mixed_units(), 2, np.s_[-3:])),
    _wrong("softplus_overflow_f32", "nan", _naive_softplus()),
    _wrong("sinc_at_zero", "nan", _naive_sinc()),
]
