"""nnvitals demo"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np

from nnvitals.analysis.analyze import analyze
from nnvitals.analysis.result import Analysis
from nnvitals.cli.output import show
from nnvitals.cli.report import unless_foreign
from nnvitals.demo import network
from nnvitals.gradients.verify import verify_gradient
from nnvitals.numeric import Floats
from nnvitals.report.files import check_destination, save
from nnvitals.terminal import plain

_STEPS = 4000
_HELD_OUT = 2000
_REPORT = "nnvitals-demo.html"


@click.command("demo")
@click.option(
    "-o", "--output", metavar="FILE", help=f"Where to save the report. [default: {_REPORT}]"
)
def demo_command(output: str | None) -> None:
    """Check, train and analyse a small network, offline."""
    report = check_destination(output or unless_foreign(Path(_REPORT)))
    rng = np.random.default_rng(0)
    x, labels = network.make_data(rng, 30_000)

    _check_gradients(network.initial_weights(rng, width=8), x[:16], labels[:16])

    show(
        "\nNext, each layer gets an alpha: the lower it is, the more a few directions dominate. "
        "Random weights get one too, so each layer is first tested against noise."
    )
    before = network.initial_weights(rng, width=128)
    held_out = x[:_HELD_OUT], labels[:_HELD_OUT]
    _analyse("3. Before training", before, network.accuracy(before, *held_out))
    after = network.train(rng, before, x[_HELD_OUT:], labels[_HELD_OUT:], _STEPS)
    trained = _analyse(
        f"4. After {_STEPS:,} steps of training", after, network.accuracy(after, *held_out)
    )
    show("\nA layer as narrow as the head may have too few eigenvalues to show its learning.")
    save(replace(trained, source="The demo's network, after training"), report)
    click.echo(f"\nOpen the report in a browser:\n{plain(str(report.absolute()))}")


def _check_gradients(weights: network.Weights, x: Floats, labels: network.Labels) -> None:
    loss = partial(network.loss, x=x, labels=labels)
    show("1. Is the hand-written backward pass right?\n", bold=True)
    show(result := verify_gradient(loss, lambda w: network.backward(w, x, labels), weights))
    if not result:
        raise SystemExit(1)

    show("\n2. The same with a planted bug: the batch is summed, not averaged\n", bold=True)
    show(verify_gradient(loss, lambda w: network.backward(w, x, labels, mean=False), weights))


def _analyse(title: str, weights: network.Weights, accuracy: float) -> Analysis:
    show(f"\n{title}: {accuracy:.0%} accuracy on held-out data\n", bold=True)
    show(result := replace(analyze(weights), source="The network"))
    return result
