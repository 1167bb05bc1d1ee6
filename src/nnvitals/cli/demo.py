"""nnvitals demo"""

import click
import numpy as np

from nnvitals.analysis.analyze import analyze
from nnvitals.demo import network
from nnvitals.gradients.textbook import gradient_check

_AGREEMENT = 1e-7
_STEPS = 4000
_HELD_OUT = 2000


@click.command("demo")
def demo_command() -> None:
    """Check, train and analyse a small network, offline."""
    rng = np.random.default_rng(0)
    x, labels = network.make_data(rng, 30_000)

    click.secho("1. Is the hand-written gradient right?\n", bold=True)
    click.echo("Relative error against central differences, on a narrow copy of the network:")
    narrow = network.initial_weights(rng, width=8)
    errors = {name: _gradient_error(narrow, name, x[:16], labels[:16]) for name in narrow}
    for name, error in errors.items():
        click.echo(f"  {name:8} {error:.1e}  {'agrees' if error < _AGREEMENT else 'DISAGREES'}")
    if max(errors.values()) >= _AGREEMENT:
        raise SystemExit(1)

    before = network.initial_weights(rng, width=128)
    held_out = x[:_HELD_OUT], labels[:_HELD_OUT]
    _show("2. Before training", before, network.accuracy(before, *held_out))
    after = network.train(rng, before, x[_HELD_OUT:], labels[_HELD_OUT:], _STEPS)
    _show(f"3. After {_STEPS:,} steps of training", after, network.accuracy(after, *held_out))
    click.echo(
        "\nA lower alpha is a heavier tail: a few directions have grown to dominate the layer."
        "\nRandom weights get an alpha too, so read the change rather than one number."
    )


def _gradient_error(
    weights: network.Weights, name: str, x: np.ndarray, labels: network.Labels
) -> float:
    return gradient_check(
        lambda matrix: network.loss(weights | {name: matrix}, x, labels),
        lambda matrix: network.backward(weights | {name: matrix}, x, labels)[name],
        weights[name],
    )


def _show(title: str, weights: network.Weights, accuracy: float) -> None:
    click.secho(f"\n{title}: {accuracy:.0%} accuracy on held-out data\n", bold=True)
    click.echo(analyze(weights))
