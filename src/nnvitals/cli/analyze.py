"""nnvitals analyze"""

import click

from nnvitals.analysis.analyze import analyze
from nnvitals.report.files import check_destination, save
from nnvitals.report.json_format import to_json
from nnvitals.sources.matrix import CONV_MODES, ConvMode
from nnvitals.spectra.extras import EXTRAS
from nnvitals.spectra.verdict import VERDICTS
from nnvitals.terminal import plain


@click.command("analyze")
@click.argument("source")
@click.option("--include", multiple=True, metavar="GLOB", help="Only layers with a matching name.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out matching layers.")
@click.option(
    "--extra",
    type=click.Choice([*EXTRAS, "all"]),
    multiple=True,
    metavar="NAME",
    help=f"Also measure: {', '.join(EXTRAS)}, or all.",
)
@click.option(
    "--conv",
    type=click.Choice(CONV_MODES),
    default="pooled",
    show_default=True,
    help="A kernel's positions in one spectrum, in a row each, or as one matrix.",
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
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    extra: tuple[str, ...],
    conv: ConvMode,
    fail_on: tuple[str, ...],
    as_json: bool,
    output: tuple[str, ...],
    workers: int | None,
    quiet: bool,
) -> None:
    """Give a verdict on every layer, from its eigenvalues.

    SOURCE is a safetensors file, a folder of shards, or a Hugging Face Hub id such as
    openai-community/gpt2. --include, --exclude, --extra, --fail-on and -o may be repeated.
    """
    for path in output:
        check_destination(path)
    result = analyze(
        source,
        include=include,
        exclude=exclude,
        extras=extra,
        conv=conv,
        workers=workers,
        progress=not quiet,
    )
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
