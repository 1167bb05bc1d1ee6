"""What every command does with its result."""

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import click

from nnvitals.analysis.scheduling.journal import kept_until_delivered
from nnvitals.terminal import wrapped

if TYPE_CHECKING:
    from nnvitals.report.json_format import Result

_Command = TypeVar("_Command", bound=Callable[..., None])
_Result = TypeVar("_Result", bound="Result")

_COLOURS = {
    "over-trained": "red",
    "under-trained": "yellow",
    "random-like": "magenta",
    "fail": "red",
    "inconclusive": "yellow",
    "pass": "blue",
}
_VERDICT = re.compile(
    r"(?<= )(over-trained|under-trained|random-like)(?=[,:]|$)"
    r"|\A(pass|fail|inconclusive)(?=:? )",
    re.MULTILINE,
)

_OPTIONS = [
    click.option("--full", is_flag=True, help="List every layer of a long model, not its kinds."),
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
def deliver(
    work: Callable[[], _Result], output: tuple[str, ...], as_json: bool, full: bool
) -> _Result:
    """Check the destinations, do the work, then save and print its result."""
    if output or as_json:  # these import every kind of result
        from nnvitals.report.files import check_destination, save
        from nnvitals.report.json_format import to_json
    for path in output:
        check_destination(path)
    result = work()
    # Files come first, since a closed pipe ends the printing; a failed write still prints.
    try:
        for path in output:
            save(result, path)
    finally:
        if as_json:
            click.echo(to_json(result).rstrip())
        else:
            show(result.text(full=full))
    return result


def show(text: object, *, bold: bool = False) -> None:
    """Print within 80 columns. Click leaves the styles out of a pipe or a file."""
    lines = "\n".join(part for line in str(text).split("\n") for part in wrapped(line))
    if not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        lines = _VERDICT.sub(lambda word: click.style(word[0], fg=_COLOURS[word[0]]), lines)
        lines = click.style(lines, bold=True) if bold else lines
    click.echo(lines)
