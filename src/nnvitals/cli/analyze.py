"""nnvitals analyze"""

from typing import Any

import click

from nnvitals.analysis.analyze import analyze
from nnvitals.cli.source_options import with_source_options
from nnvitals.report.files import check_destination, save
from nnvitals.report.json_format import to_json
from nnvitals.spectra.extras import EXTRAS
from nnvitals.spectra.verdict import VERDICTS
from nnvitals.terminal import plain


@click.command("analyze")
@click.argument("source")
@click.option("--base", metavar="SOURCE", help="The model to merge an adapter into.")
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
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table.")
@click.option("-o", "--output", multiple=True, metavar="FILE", help="Also save as .json or .csv.")
@click.option("--workers", type=int, metavar="N", help="Cores to use. [default: all, up to 16]")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress bar.")
def analyze_command(
    source: str,
    extra: tuple[str, ...],
    fail_on: tuple[str, ...],
    as_json: bool,
    output: tuple[str, ...],
    workers: int | None,
    quiet: bool,
    **options: Any,
) -> None:
    """Give a verdict on every layer, from its eigenvalues.

    SOURCE is a checkpoint file or folder, or a Hugging Face Hub id such as openai-community/gpt2.
    --include, --exclude, --layout, --extra, --fail-on and -o may be repeated.
    """
    for path in output:
        check_destination(path)
    result = analyze(source, extras=extra, workers=workers, progress=not quiet, **options)
    # Files come first, since a closed pipe ends the printing; a failed write still prints.
    try:
        for path in output:
            save(result, path)
    finally:
        click.echo(to_json(result).rstrip() if as_json else result)
    if failed := [layer for layer in result.layers if layer.verdict in fail_on]:
        for layer in failed:
            click.echo(f"Failed: {plain(layer.name)} is {layer.verdict}", err=True)
        raise SystemExit(1)
