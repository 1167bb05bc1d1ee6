"""nnvitals matrix"""

import json
from dataclasses import replace
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from nnvitals.analysis.analyze import analyze
from nnvitals.analysis.one_matrix import describe_matrix, distribution
from nnvitals.cli.output import show
from nnvitals.errors import InputError
from nnvitals.paths import user_path
from nnvitals.report.files import check_destination, is_image, save, save_sheet
from nnvitals.report.json_format import to_json
from nnvitals.sources.one_matrix import read_matrix
from nnvitals.spectra.square import eigenvalues


@click.command("matrix")
@click.argument("file")
@click.option("--header/--no-header", default=None, help="Whether the first row is labels.")
@click.option("--index/--no-index", default=None, help="Whether the first column is labels.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every eigenvalue.")
@click.option(
    "-o",
    "--output",
    multiple=True,
    metavar="FILE",
    help="Also save the analysis, or its pictures as .png, .svg or .pdf.",
)
def matrix_command(file: str, as_json: bool, output: tuple[str, ...], **options: Any) -> None:
    """Show one matrix's eigenvalues, their distribution and the fit.

    FILE is CSV, TSV, text or .npy. The options for text are needed only where it is ambiguous.
    """
    matrix = read_matrix(file, **options)
    for path in output:
        if (target := check_destination(path)).exists() and target.samefile(user_path(file)):
            raise InputError(f"cannot write {path}: it is the matrix itself. Choose another name.")
    result = replace(analyze(matrix), source=file)
    own = _largest_first(eigenvalues(matrix)) if matrix.shape[0] == matrix.shape[1] else None
    for path in output:
        if is_image(path):
            from nnvitals.report.sheets import matrix_sheet

            save_sheet(matrix_sheet(file, result.layers[0], own), path)
        else:
            save(result, path)
    if not as_json:
        show(describe_matrix(file, result.layers[0], own))
        return
    edges, counts = distribution(result.layers[0])
    more = {
        "eigenvalues": own
        if own is None
        else {"real": own.real.tolist(), "imag": own.imag.tolist()},
        "distribution": {"edges": edges.tolist(), "counts": counts.tolist()},
    }
    click.echo(json.dumps(json.loads(to_json(result)) | more, allow_nan=False))


def _largest_first(values: NDArray[Any]) -> NDArray[Any]:
    if not np.isfinite(values).all():
        raise InputError("the matrix's eigenvalues overflow. Scale it down.")
    return values[np.argsort(-np.abs(values), kind="stable")]
