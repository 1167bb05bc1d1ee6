"""nnvitals analyze"""

from contextlib import nullcontext
from functools import partial
from typing import Any

import click

from nnvitals.analysis.analyze import analyze
from nnvitals.analysis.run import met_a_fault
from nnvitals.analysis.scheduling.remote import dask_executor
from nnvitals.cli.output import deliver, with_output_options
from nnvitals.cli.source_options import with_source_options
from nnvitals.spectra.extras import EXTRAS
from nnvitals.spectra.verdict import VERDICTS
from nnvitals.terminal import plain


@click.command("analyze")
@click.argument("source")
@click.option(
    "--base",
    metavar="SOURCE",
    help="Analyse the update from this model, or merge an adapter into it.",
)
@with_source_options
@click.option(
    "--extra",
    type=click.Choice([*EXTRAS, "all"]),
    multiple=True,
    metavar="NAME",
    help=f"Also measure: {', '.join(EXTRAS)}, or all.",
)
@click.option(
    "--fail-on",
    type=click.Choice(VERDICTS),
    multiple=True,
    metavar="VERDICT",
    help=f"Exit with status 1 if any layer is: {', '.join(VERDICTS)}.",
)
@click.option("--device", metavar="NAME", help="cpu, cuda or cuda:N. [default: cpu]")
@click.option("--cluster", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
@with_output_options
def analyze_command(
    source: str,
    extra: tuple[str, ...],
    fail_on: tuple[str, ...],
    cluster: str | None,
    full: bool,
    as_json: bool,
    output: tuple[str, ...],
    quiet: bool,
    **options: Any,
) -> None:
    """Give a verdict on every layer, from its eigenvalues.

    SOURCE is a checkpoint file or folder, or a Hugging Face Hub id such as openai-community/gpt2.
    --include, --exclude, --layout, --extra, --fail-on and -o may be repeated.
    """
    work = partial(analyze, source, extras=extra, progress=not quiet, **options)
    with nullcontext() if cluster is None else dask_executor(cluster) as executor:
        result = deliver(partial(work, executor=executor), output, as_json, full)
    # A layer that could not be read might have had any verdict.
    if failed := [x for x in result.layers if x.verdict in fail_on or (fail_on and met_a_fault(x))]:
        for layer in failed:
            click.echo(f"Failed: {plain(layer.name)} is {layer.verdict}", err=True)
        raise SystemExit(1)
