"""Random matrices with known properties, for the tests and for benchmarks/calibration.py."""

import math

import numpy as np
import scipy.stats
from support import with_singular_values

import nnvitals as nv


def quantiles(count, alpha):
    """Values that follow a density x^-alpha on x >= 1 as closely as so many can."""
    return ((np.arange(count) + 0.5) / count) ** (-1 / (alpha - 1))


def orthogonal(rng, shape):
    """As torch and Keras do it: the kernel is flattened to a row for each output."""
    rows, columns = shape[0], math.prod(shape[1:])
    basis = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))[0]
    return (basis if rows > columns else basis.T).reshape(shape)


def padded(rng, shape):
    weight = rng.standard_normal(shape)
    weight[rng.integers(2)] = 0
    return weight


def truncated_normal(rng, shape):
    weight = rng.standard_normal(shape)
    while (outside := np.abs(weight) > 2).any():
        weight[outside] = rng.standard_normal(outside.sum())
    return weight


INITIALISERS = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape),
    "truncated normal": truncated_normal,
    "orthogonal": orthogonal,
    "with a mean": lambda rng, shape: rng.normal(10 ** rng.uniform(-2.5, 1), 1, shape),
    "with a zero row": padded,
    "Laplace": lambda rng, shape: rng.laplace(size=shape),
    "half zeros": lambda rng, shape: rng.standard_normal(shape) * rng.integers(2, size=shape),
}


def planted(alpha, *shape):
    """Normal entries whose covariance has a power-law spectrum, in a fixed random basis."""
    rows, columns, *kernel = shape
    root = quantiles(columns, alpha)[:, None] ** 0.5 * scipy.stats.ortho_group.rvs(columns, 1, 0)
    return lambda rng: np.moveaxis(
        rng.standard_normal((*kernel, rows, columns)) @ root, (-2, -1), (0, 1)
    )


def scaled_columns(alpha, *shape):
    return lambda rng: rng.standard_normal(shape) * quantiles(shape[1], alpha) ** 0.5


def random_columns(alpha, *shape):
    return lambda rng: rng.standard_normal(shape) * (1 + rng.pareto(alpha - 1, shape[1])) ** 0.5


def rough(alpha, rows, columns, redrawn):
    """Normal entries whose covariance has independent Pareto eigenvalues, in a fixed basis."""
    basis = scipy.stats.ortho_group.rvs(columns, 1, 0)

    def draw(rng):
        source = rng if redrawn else np.random.default_rng(0)
        scales = (1 + source.pareto(alpha - 1, columns)) ** 0.5
        return (rng.standard_normal((rows, columns)) * scales) @ basis

    return draw


def student_entries(freedom, *shape):
    return lambda rng: rng.standard_t(freedom, shape)


def student_rows(freedom, *shape):
    return lambda rng: rng.standard_normal(shape) / rng.chisquare(freedom, (shape[0], 1)) ** 0.5


def pareto_entries(index, *shape):
    return lambda rng: rng.choice([-1, 1], shape) * (1 + rng.pareto(index, shape))


def pareto_eigenvalues(alpha, rows, columns):
    return lambda rng: with_singular_values((1 + rng.pareto(alpha - 1, columns)) ** 0.5, rows)


def product(factors, side):
    return lambda rng: np.linalg.multi_dot(list(rng.standard_normal((factors, side, side))))


def inverse(rows, columns):
    """Its eigenvalues have a tail with alpha 1.5 when it is nearly square."""
    return lambda rng: np.linalg.pinv(rng.standard_normal((rows, columns)))


def signal_and_noise(alpha, rank, rows, columns):
    signal = planted(alpha, rows, rank)
    return lambda rng: (
        rng.standard_normal((rows, columns))
        + signal(rng) @ rng.standard_normal((rank, columns)) / rank**0.5
    )


def draw_layers(ensemble, count, rng, **options):
    return [nv.analyze(ensemble(rng), workers=1, **options).layers[0] for _ in range(count)]


def coverage_and_width(layers):
    """How often the interval holds the median alpha; its median width over the 90% spread."""
    low, median, high = np.quantile([layer.alpha for layer in layers], [0.05, 0.5, 0.95])
    covered = [layer.alpha_low <= median <= layer.alpha_high for layer in layers]
    widths = [layer.alpha_high - layer.alpha_low for layer in layers]
    return np.mean(covered), np.median(widths) / (high - low)
