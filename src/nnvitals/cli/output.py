"""What every command does with its result."""

from collections.abc import Callable
from typing import TypeVar

import click

from nnvitals.analysis.scheduling.journal import kept_until_delivered
from nnvitals.report.files import check_destination, save
from nnvitals.report.json_format import Result, to_json

_Command = TypeVar("_Command", bound=Callable[..., None])
_Result = TypeVar("_Result", bound=Result)

_OPTIONS = [
    click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table."),
    click.option(
        "-o",
        "--output",
        multiple=True,
        metavar="FILE",
        help="Also save as .html, .json, .csv, .png, .svg or .pdf.",
    ),
    click.option("--workers", type=int, metavar="N", help="Cores to use. [default: all, up to 16]"),
    click.option("--max-memory", metavar="SIZE", help="For the layers in work, such as 4GB."),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress bar."),
]


def with_output_options(command: _Command) -> _Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@kept_until_delivered()
def deliver(work: Callable[[], _Result], output: tuple[str, ...], as_json: bool) -> _Result:
    """Check the destinations, do the work, then save and print its result."""
    for path in output:
        check_destination(path)
    result = work()
    # Files come first, since a closed pipe ends the printing; a failed write still prints.
    try:
        for path in output:
            save(result, path)
    finally:
        click.echo(to_json(result).rstrip() if as_json else result)
    return result
