"""A second set of cases in the form of `gradient_cases`, written before the verifier was tuned.

They are model-labelled. Each is written once for NumPy and torch, so that `tests/gradients`
can check every label against float64 autodiff.
"""

import numpy as np
from gradient_cases import F32, F64, Case

FORMULAS = {}  # name: f(xp, x), for xp in (numpy, torch)


def normal(seed, *shape):
    return np.random.default_rng(1000 + seed).standard_normal(shape)


def uniform(seed, low, high, *shape):
    return np.random.default_rng(1000 + seed).uniform(low, high, shape)


def constant(xp, values, like):
    """The values are rounded to float32, so that they are the same in every precision."""
    return xp.asarray(np.asarray(values, F32), dtype=like.dtype)


def sigmoid(xp, z):
    return 1 / (1 + xp.exp(-z))


def logistic(bug=""):
    data, labels = normal(1, 50, 12), normal(2, 50) > 0

    def f(xp, w):
        z = constant(xp, data, w) @ w
        return (xp.log1p(xp.exp(z)) - constant(xp, labels, w) * z).mean() + 0.005 * (w * w).sum()

    def grad(w):
        a = constant(np, data, w)
        g = a.T @ (sigmoid(np, a @ w) - constant(np, labels, w))
        decay = {"decay": 0.005, "no_decay": 0}.get(bug, 0.01)
        return g / (49 if bug == "count" else 50) + decay * w

    return f, grad, normal(3, 12)


def batch_norm(bug=""):
    weight = normal(4, 16, 6)

    def parts(xp, x):
        centred = x - x.mean(0)
        std = xp.sqrt((centred**2).mean(0) + 1e-5)
        return centred / std, std

    def grad(x):
        (y, std), w = parts(np, x), constant(np, weight, x)
        return (w - (bug != "no_mean") * w.mean(0) - y * (w * y).mean(0)) / std

    return lambda xp, x: (constant(xp, weight, x) * parts(xp, x)[0]).sum(), grad, normal(5, 16, 6)


def gelu(size=40, bug=""):
    def inner(x):
        return 0.7978845608 * (x + 0.044715 * x**3)

    def grad(x):
        t = np.tanh(inner(x))
        slope = 0.7978845608 * (1 + (1 if bug == "cube" else 3) * 0.044715 * x**2)
        return 0.5 * (1 + t) + 0.5 * x * (1 - t**2) * slope

    return lambda xp, x: (0.5 * x * (1 + xp.tanh(inner(x)))).sum(), grad, normal(6, size)


def dense(rows=7, columns=7, bug=""):
    data, target = normal(7, 20, rows), normal(8, 20, columns)

    def f(xp, w):
        return ((xp.tanh(constant(xp, data, w) @ w) - constant(xp, target, w)) ** 2).mean()

    def grad(w):
        a = constant(np, data, w)
        y = np.tanh(a @ w)
        slope = 1 - (np.tanh(y) if bug == "twice" else y) ** 2
        g = a.T @ (2 * (y - constant(np, target, w)) * slope) / target.size
        return g.T.reshape(w.shape) if bug == "transposed" else g

    return f, grad, normal(9, rows, columns) / rows**0.5


def cosine(bug=""):
    other = normal(10, 5, 8)

    def f(xp, x):
        return ((x * constant(xp, other, x)).sum(1) / xp.sqrt((x * x).sum(1))).sum()

    def grad(x):
        b, norm = constant(np, other, x), np.linalg.norm(x, axis=1, keepdims=True)
        power = 2 if bug == "power" else 3
        return b / norm - x * (x * b).sum(1, keepdims=True) / norm**power

    return f, grad, normal(11, 5, 8)


def huber(bug=""):
    x0 = 2 * normal(12, 30)
    x0[:3] = 1, -1, 1 + 1e-7

    def grad(x):
        return np.clip(x, -np.inf if bug == "one_side" else -1, 1)

    return lambda xp, x: xp.where(abs(x) < 1, x * x / 2, abs(x) - 0.5).sum(), grad, x0


def rectifier(size, bug=""):
    weight, x0 = normal(13, size), normal(14, size)
    x0[::3] = 0

    def grad(x):
        return constant(np, weight, x) * (x > (-0.05 if bug == "threshold" else 0))

    return lambda xp, x: (constant(xp, weight, x) * xp.where(x > 0, x, 0 * x)).sum(), grad, x0


def pooling(windows, bug=""):
    weight = normal(15, windows)

    def grad(x):
        chosen = x == (x.min if bug == "least" else x.max)(axis=1, keepdims=True)
        return constant(np, weight, x)[:, None] * (chosen / chosen.sum(1)[:, None]).astype(x.dtype)

    x0 = np.round(3 * normal(16, windows, 4))
    return lambda xp, x: (constant(xp, weight, x) * xp.amax(x, 1)).sum(), grad, x0


def total_variation():
    def grad(x):
        return -np.diff(np.sign(np.diff(x)), prepend=0, append=0)

    return lambda xp, x: abs(x[1:] - x[:-1]).sum(), grad, normal(17, 5000)


def elementwise(f, grad, x0):
    return lambda xp, x: f(xp, x).sum(), grad, np.asarray(x0, F64)


def log_odds():
    x0 = np.r_[uniform(18, 0.1, 0.9, 10), 1e-9, 1 - 1e-9]
    return elementwise(lambda xp, p: xp.log(p / (1 - p)), lambda p: 1 / (p * (1 - p)), x0)


def logarithms(size):
    return elementwise(lambda xp, x: xp.log(x), lambda x: 1 / x, 10 ** uniform(19, -8, 3, size))


def log_sum_exp(spread):
    def grad(x):
        e = np.exp(x - x.max())
        return e / e.sum()

    def f(xp, x):
        return x.max() + xp.log(xp.exp(x - x.max()).sum())

    return f, grad, spread * normal(20, 25)


def inverse_trace(bug=""):
    def grad(x):
        square = np.linalg.matrix_power(np.linalg.inv(x), 2)
        return -(square if bug == "transposed" else square.T)

    return lambda xp, x: xp.trace(xp.linalg.inv(x)), grad, normal(21, 5, 5) + 4 * np.eye(5)


def nuclear_norm():
    def grad(x):
        u, _, v = np.linalg.svd(x, full_matrices=False)
        return u @ v

    return lambda xp, x: xp.linalg.svdvals(x).sum(), grad, normal(22, 6, 4)


def chaos(steps, bug=""):
    def f(xp, x):
        for _ in range(steps):
            x = 3.9 * x * (1 - x)
        return x.sum()

    def grad(x):
        g = np.ones_like(x)
        for _ in range(steps - (bug == "short")):
            g, x = g * 3.9 * (1 - 2 * x), 3.9 * x * (1 - x)
        return g

    return f, grad, uniform(23, 0.1, 0.9, 6)


def springs(unit, bug=""):
    def f(xp, x):
        return ((xp.sqrt(((x[1:] - x[:-1]) ** 2).sum(1)) - unit) ** 2).sum()

    def grad(x):
        gap = x[1:] - x[:-1]
        length = np.linalg.norm(gap, axis=1, keepdims=True)
        pull, g = 2 * (length - unit) * gap / length, np.zeros_like(x)
        g[1:] += pull
        g[:-1] -= pull * (bug != "one_end")
        return g

    return f, grad, unit * (1e4 + normal(24, 8, 3))


def exact_fit():
    a, solution = normal(25, 20, 8).astype(F32).astype(F64), normal(26, 8)
    b = (a * solution)[:, ::-1].sum(1)

    def f(xp, x):
        return ((xp.asarray(a) @ x - xp.asarray(b)) ** 2).sum()

    return f, lambda x: 2 * a.T @ (a @ x - b), solution


def at_origin():
    weight = normal(27, 9)

    def grad(x):
        return constant(np, weight, x) * np.cos(x)

    return lambda xp, x: (constant(xp, weight, x) * xp.sin(x)).sum(), grad, np.zeros(9)


def product():
    return lambda xp, x: x.prod(), lambda x: x.prod() / x, uniform(28, 0.01, 0.1, 40)


def saturated():
    return elementwise(lambda xp, x: xp.tanh(x), lambda x: 1 - np.tanh(x) ** 2, 8 * normal(29, 30))


def power_at_edge():
    return elementwise(lambda xp, x: x**2.5, lambda x: 2.5 * x**1.5, [0, 0.5, 2, 0])


def steps():
    return elementwise(lambda xp, x: xp.floor(x) + x * x, lambda x: 2 * x, 3 * normal(30, 20))


def altered(problem, change):
    f, grad, x = problem
    return f, lambda z: change(np.array(grad(z))), x


def scaled(problem, factor, where=...):
    def change(g):
        g[where] *= factor
        return g

    return altered(problem, change)


def case(name, kind, problem, dtype=F64, correct=True):
    f, grad, x = problem
    FORMULAS[name] = f
    return Case(
        name,
        lambda z: f(np, np.asarray(z, dtype)),
        lambda z: grad(np.asarray(z, dtype)),
        x.astype(dtype),
        correct,
        kind,
    )


def wrong(name, kind, problem, dtype=F64):
    return case(name, kind, problem, dtype, correct=False)


CASES = [
    case("logistic", "layer", logistic()),
    case("logistic_f32", "float32", logistic(), F32),
    case("batch_norm", "layer", batch_norm()),
    case("batch_norm_f32", "float32", batch_norm(), F32),
    case("gelu_f32", "float32", gelu(), F32),
    case("gelu_50k_f32", "large", gelu(50_000), F32),
    case("dense_f32", "float32", dense(), F32),
    case("dense_wide", "large", dense(200, 150)),
    case("dense_wide_f32", "large", dense(200, 150), F32),
    case("cosine_f32", "float32", cosine(), F32),
    case("huber_at_joint", "kink", huber()),
    case("rectifier_at_zero", "kink", rectifier(30)),
    case("rectifier_at_zero_30k", "kink", rectifier(30_000)),
    case("rectifier_at_zero_30k_f32", "kink", rectifier(30_000), F32),
    case("pooling_ties", "kink", pooling(12)),
    case("pooling_ties_20k", "kink", pooling(5000)),
    case("total_variation_5k", "kink", total_variation()),
    case("total_variation_5k_f32", "kink", total_variation(), F32),
    case("log_odds_at_both_edges", "boundary", log_odds()),
    case("logarithms_f32", "mixed_scales", logarithms(30), F32),
    case("logarithms_20k", "mixed_scales", logarithms(20_000)),
    case("power_at_edge", "boundary", power_at_edge()),
    case("log_sum_exp_peaked", "tiny_gradient", log_sum_exp(30)),
    case("log_sum_exp_peaked_f32", "tiny_gradient", log_sum_exp(10), F32),
    case("inverse_trace_f32", "float32", inverse_trace(), F32),
    case("nuclear_norm", "layer", nuclear_norm()),
    case("chaos", "curvature", chaos(30)),
    case("springs_far_and_small", "offset", springs(1e-9)),
    case("exact_fit", "stationary", exact_fit()),
    case("origin", "tiny_x", at_origin()),
    case("origin_f32", "tiny_x", at_origin(), F32),
    case("product", "tiny_gradient", product()),
    case("saturated_f32", "tiny_gradient", saturated(), F32),
    case("steps", "jump", steps()),
    wrong("logistic_half_decay", "missing_term", logistic("decay")),
    wrong("logistic_no_decay_f32", "missing_term", logistic("no_decay"), F32),
    wrong("logistic_count_f32", "off_by_one", logistic("count"), F32),
    wrong("batch_norm_no_mean", "constant_along_axis", batch_norm("no_mean")),
    wrong("batch_norm_no_mean_f32", "constant_along_axis", batch_norm("no_mean"), F32),
    wrong("gelu_cube_f32", "small_relative", gelu(bug="cube"), F32),
    wrong("gelu_50k_cube_f32", "small_relative", gelu(50_000, "cube"), F32),
    wrong("gelu_50k_one_entry", "single_element", scaled(gelu(50_000), 1.1, 31_337)),
    wrong("dense_transposed", "transposed", dense(bug="transposed")),
    wrong("dense_wide_transposed_f32", "transposed", dense(200, 150, "transposed"), F32),
    wrong("dense_tanh_twice_f32", "wrong_formula", dense(bug="twice"), F32),
    wrong("dense_wide_no_mean", "scale", scaled(dense(200, 150), 150)),
    wrong("dense_wide_sign_f32", "sign", scaled(dense(200, 150), -1), F32),
    wrong("dense_wide_one_row", "slice", scaled(dense(200, 150), 2, 17)),
    wrong("dense_one_column_f32", "slice", scaled(dense(), -1, np.s_[:, 3]), F32),
    wrong("dense_wide_2_percent_f32", "scale", scaled(dense(200, 150), 1.02), F32),
    wrong("cosine_power", "wrong_formula", cosine("power")),
    wrong("huber_one_side", "wrong_formula", huber("one_side")),
    wrong("rectifier_threshold_30k", "wrong_formula", rectifier(30_000, "threshold")),
    wrong("rectifier_30k_doubled_f32", "scale", scaled(rectifier(30_000), 2), F32),
    wrong("pooling_least", "wrong_formula", pooling(12, "least")),
    wrong("pooling_20k_sign", "sign", scaled(pooling(5000), -1)),
    wrong(
        "total_variation_shifted", "off_by_one", altered(total_variation(), lambda g: np.roll(g, 1))
    ),
    wrong("log_odds_edge_entry", "single_element", scaled(log_odds(), 0.5, -1)),
    wrong("logarithms_20k_zero", "missing", scaled(logarithms(20_000), 0, 4321)),
    wrong("inverse_trace_transposed_f32", "transposed", inverse_trace("transposed"), F32),
    wrong("nuclear_norm_ppm", "scale", scaled(nuclear_norm(), 1.00002)),
    wrong("chaos_short", "off_by_one", chaos(30, "short")),
    wrong("springs_one_end", "missing_accumulation", springs(1e-9, "one_end")),
    wrong("origin_all_zero", "missing", scaled(at_origin(), 0)),
    wrong("product_sign", "sign", scaled(product(), -1)),
    wrong("saturated_all_zero_f32", "missing", scaled(saturated(), 0), F32),
    wrong("steps_straight_through", "wrong_formula", altered(steps(), lambda g: g + 1)),
    wrong(
        "power_at_edge_offset", "wrong_formula", altered(power_at_edge(), lambda g: g + (g == 0))
    ),
]
