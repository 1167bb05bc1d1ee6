"""nnvitals compare"""

from functools import partial
from typing import Any

import click

from nnvitals.analysis.comparison.compare import compare
from nnvitals.cli.output import deliver, with_output_options
from nnvitals.cli.source_options import with_source_options


def _renames(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> object:
    if not all("=" in text for text in given):
        raise click.BadParameter("write it as OLD=NEW, such as backbone.=encoder.")
    return dict(text.split("=", 1) for text in given)


@click.command("compare")
@click.argument("before")
@click.argument("after")
@click.option("--base", metavar="SOURCE", help="The model to merge adapters into.")
@click.option(
    "--rename",
    multiple=True,
    metavar="OLD=NEW",
    callback=_renames,
    help="Replace text in BEFORE's names, to pair them with AFTER's.",
)
@click.option(
    "--directions",
    default=10,
    show_default=True,
    metavar="K",
    help="How many leading singular vectors the overlap compares.",
)
@with_source_options
@with_output_options
def compare_command(
    full: bool, as_json: bool, output: tuple[str, ...], quiet: bool, **options: Any
) -> None:
    """Show what changed in each layer between two models.

    BEFORE and AFTER are checkpoint files or folders, or Hugging Face Hub ids, in any mix of
    formats. Layers pair by name. If AFTER is an adapter, it is merged into BEFORE.
    """
    deliver(partial(compare, progress=not quiet, **options), output, as_json, full)
