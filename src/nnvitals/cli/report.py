"""nnvitals report"""

from pathlib import Path

import click

from nnvitals.errors import InputError, storage_errors
from nnvitals.paths import user_path
from nnvitals.report.files import IMAGES, check_destination, load, save, save_sheet
from nnvitals.terminal import plain

_SIGNATURE = b'<meta name="generator" content="nnvitals">'


@click.command("report")
@click.argument("file", metavar="RESULT.json")
@click.option(
    "-o",
    "--output",
    multiple=True,
    metavar="FILE",
    help="Save as .html, .png, .svg, .pdf, .csv or .json. [default: RESULT.html]",
)
@click.option("--layer", metavar="NAME", help="Draw this layer, as .png, .svg or .pdf.")
def report_command(file: str, output: tuple[str, ...], layer: str | None) -> None:
    """Turn a saved result into a page or pictures.

    RESULT.json is what analyze, compare or track saved, or a monitor's history.
    """
    if layer is not None and not output:
        raise InputError("--layer needs a file to draw in. Add one, such as -o layer.png.")
    result, source = load(file), user_path(file)
    paths: tuple[str | Path, ...] = output or (unless_foreign(source.with_suffix(".html")),)
    targets = [check_destination(path, None if layer is None else IMAGES) for path in paths]
    if any(target.exists() and target.samefile(source) for target in targets):
        raise InputError(f"cannot write {file}: it is the result itself. Choose another name.")
    for target in targets:
        if layer is None:
            save(result, target)
        else:
            from nnvitals.report.sheets import layer_sheet

            save_sheet(layer_sheet(result, layer), target)
        click.echo(plain(str(target)))


def unless_foreign(path: Path) -> Path:
    """A name that the user did not choose may replace an earlier report, and nothing else."""
    if path.is_file():
        with storage_errors(f"read {path}"), path.open("rb") as file:
            if _SIGNATURE not in file.read(1024):
                raise InputError(f"{path} exists, and is not a report. Choose a name with -o.")
    return path
