"""Slow, obvious implementations that the fast ones are compared with, and shared inputs."""

import json
import pickle

import numpy as np
import scipy.linalg
from safetensors.numpy import save_file

from nnvitals.sources.decoding.numbers import widen
from nnvitals.sources.inventory import take_inventory
from nnvitals.sources.options import source_options


def heavy_tailed(*shape, seed=0, dtype=np.float32):
    return (0.1 * np.random.default_rng(seed).standard_t(3, shape)).astype(dtype)


def with_singular_values(values, rows, seed=0):
    rng = np.random.default_rng(seed)
    left = np.linalg.qr(rng.standard_normal((rows, len(values))))[0]
    right = np.linalg.qr(rng.standard_normal((len(values), len(values))))[0]
    return (left * values) @ right


def svd_spectrum(weight):
    """Squared singular values; a kernel's are pooled over its positions and halved."""
    weight = np.asarray(weight, dtype=np.float64)
    slices = [weight[(..., *position)] for position in np.ndindex(weight.shape[2:])]
    values = np.sort(np.concatenate([scipy.linalg.svdvals(matrix) ** 2 for matrix in slices]))
    return values / 2 if weight.ndim > 2 else values


def full_scan(values):
    """Return (D, xmin, alpha) for every candidate tail."""
    values = np.sort(values)
    small = len(values) < 20
    candidates = []
    for start, xmin in enumerate(values[:-1]):
        tail = values[start:]
        k = len(tail)
        if tail[-1] == xmin or (small and k < min(8, len(values))):
            continue
        alpha = 1 + (k - 1 if small else k) / np.log(tail / xmin).sum()
        distance = np.abs(1 - (tail / xmin) ** (1 - alpha) - np.arange(k) / k).max()
        candidates.append((distance, xmin, alpha))
    return candidates


def write_shards(folder, shards, index="model.safetensors.index.json"):
    for file, tensors in shards.items():
        save_file(tensors, folder / file)
    if index:
        weight_map = {name: file for file, tensors in shards.items() for name in tensors}
        (folder / index).write_text(json.dumps({"weight_map": weight_map}))


def names(items):
    return [item.name for item in items]


def reasons(result):
    return {tensor.name: tensor.reason for tensor in result.skipped}


def weights_of(source, **options):
    """The values behind each layer of a source, read in two parts as a worker might."""
    base = options.pop("base", None)
    found = {}
    for matrix in take_inventory(source, source_options(**options), base).matrices:
        matrix = pickle.loads(pickle.dumps(matrix))
        rows = matrix.rank or matrix.shape[0]
        parts = [(0, rows // 3), (rows // 3, rows)] if rows > 2 else [(0, rows)]
        found[matrix.name] = np.concatenate([widen(matrix.reader.rows(*part)) for part in parts])
    return found


def tensors_in(result):
    """The stored tensors that a result accounts for. None is both analysed and skipped."""
    analysed, skipped = {x.tensor for x in result.layers}, [x.tensor for x in result.skipped]
    assert len(analysed) + len(skipped) == len(analysed | set(skipped))
    return analysed | set(skipped)


def assert_spectra(result, weights, rtol=1e-6):
    """The layers are exactly these, in any order and under any names."""
    assert len(result.layers) == len(weights), reasons(result)
    found = sorted((layer.eigenvalues for layer in result.layers), key=np.sum)
    for values, expected in zip(found, sorted(map(svd_spectrum, weights), key=np.sum), strict=True):
        np.testing.assert_allclose(values, expected, rtol=rtol, atol=rtol * expected[-1])
