"""nnvitals track"""

from functools import partial
from typing import Any

import click

from nnvitals.analysis.history.track import track
from nnvitals.cli.output import deliver, with_output_options
from nnvitals.cli.source_options import with_source_options


@click.command("track")
@click.argument("checkpoints", nargs=-1, required=True, metavar="RUN_FOLDER | CHECKPOINT...")
@click.option("--base", metavar="SOURCE", help="Follow the updates from this model.")
@click.option(
    "--cache/--no-cache",
    default=True,
    show_default=True,
    help="Reuse results for unchanged checkpoints.",
)
@with_source_options
@with_output_options
def track_command(
    checkpoints: tuple[str, ...],
    full: bool,
    as_json: bool,
    output: tuple[str, ...],
    quiet: bool,
    **options: Any,
) -> None:
    """Follow each layer over the checkpoints of a run.

    Give the folder that holds them, or the checkpoints themselves. They are put in the order of
    the steps in their names. One that is still being written is passed over.
    """
    run = checkpoints[0] if len(checkpoints) == 1 else checkpoints
    deliver(partial(track, run, progress=not quiet, **options), output, as_json, full)
