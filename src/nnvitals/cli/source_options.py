"""The options that every command with a SOURCE shares."""

from collections.abc import Callable
from typing import TypeVar

import click

from nnvitals.sources.matrix import CONV_MODES

_Command = TypeVar("_Command", bound=Callable[..., None])


def _layouts(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> object:
    pairs = (text.rpartition("=") for text in given)
    return {glob or "*": axes for glob, _, axes in pairs}


_OPTIONS = [
    click.option(
        "--include", multiple=True, metavar="GLOB", help="Only layers with a matching name."
    ),
    click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out matching layers."),
    click.option(
        "--conv",
        type=click.Choice(CONV_MODES),
        default="pooled",
        show_default=True,
        help="A kernel's positions in one spectrum, in a row each, or as one matrix.",
    ),
    click.option(
        "--layout",
        multiple=True,
        metavar="[GLOB=]AXES",
        callback=_layouts,
        help="What the axes mean where several readings fit, such as hwio or 'moe.*=soi'.",
    ),
    click.option("--split", is_flag=True, help="Split fused QKV and gate/up matrices."),
    click.option(
        "--weights", metavar="NAME", help="The set to read in a training checkpoint, such as ema."
    ),
    click.option("--revision", metavar="NAME", help="A branch, tag or commit on the hub."),
    click.option("--subfolder", metavar="PATH", help="Where in the source the model is."),
    click.option("--stream", is_flag=True, help="Read from the hub by range, and store nothing."),
]


def with_source_options(command: _Command) -> _Command:
    """Add the options of `sources.options.source_options`, which the command gets as keywords."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
