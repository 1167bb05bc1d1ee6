"""A tanh classifier with a hand-written backward pass, and made-up data to train it on."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from nnvitals.numeric import Floats

Weights = dict[str, Floats]
Labels = NDArray[np.int64]

FEATURES, CLASSES = 64, 10
_BATCH, _RATE, _MOMENTUM, _DECAY = 64, 0.05, 0.9, 2e-4


def make_data(rng: np.random.Generator, size: int) -> tuple[Floats, Labels]:
    """Draw noisy points around eight centres for each class, so that no line separates them."""
    centres = rng.standard_normal((8 * CLASSES, FEATURES))
    cluster = rng.integers(len(centres), size=size)
    points = centres[cluster] + rng.standard_normal((size, FEATURES))
    return 2 * points / np.sqrt(np.arange(1, FEATURES + 1)), cluster % CLASSES


def initial_weights(rng: np.random.Generator, width: int) -> Weights:
    names = ("hidden1", "hidden2", "hidden3", "head")
    shapes = pairwise((FEATURES, width, width, width, CLASSES))
    return {
        name: rng.standard_normal(shape) / shape[0] ** 0.5
        for name, shape in zip(names, shapes, strict=True)
    }


def forward(weights: Weights, x: Floats) -> tuple[list[Floats], Floats]:
    """Return the input of each layer, and the log-probability of each class."""
    *hidden, head = weights.values()
    inputs = [x]
    for matrix in hidden:
        inputs.append(np.tanh(inputs[-1] @ matrix))
    logits = inputs[-1] @ head
    return inputs, logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def loss(weights: Weights, x: Floats, labels: Labels) -> float:
    return -float(forward(weights, x)[1][np.arange(len(x)), labels].mean())


def accuracy(weights: Weights, x: Floats, labels: Labels) -> float:
    return float((forward(weights, x)[1].argmax(axis=1) == labels).mean())


def backward(weights: Weights, x: Floats, labels: Labels, *, mean: bool = True) -> Weights:
    """Return the gradient of `loss` with respect to each matrix. `mean=False` plants a bug."""
    inputs, log_probabilities = forward(weights, x)
    upstream = (np.exp(log_probabilities) - np.eye(CLASSES)[labels]) / (len(x) if mean else 1)
    gradients = {}
    for name, layer_input in zip(reversed(weights), reversed(inputs), strict=True):
        gradients[name] = layer_input.T @ upstream
        upstream = (upstream @ weights[name].T) * (1 - layer_input**2)
    return gradients


def train(
    rng: np.random.Generator, weights: Weights, x: Floats, labels: Labels, steps: int
) -> Weights:
    """Return new weights after SGD with momentum, weight decay and a falling rate."""
    weights = {name: matrix.copy() for name, matrix in weights.items()}
    velocity = {name: np.zeros_like(matrix) for name, matrix in weights.items()}
    for rate in np.linspace(_RATE, 0, steps):
        batch = rng.integers(len(x), size=_BATCH)
        for name, gradient in backward(weights, x[batch], labels[batch]).items():
            velocity[name] = _MOMENTUM * velocity[name] + gradient + _DECAY * weights[name]
            weights[name] -= rate * velocity[name]
    return weights
