"""The nnvitals command. Each subcommand parses, calls the library and prints."""

import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any

import click

from nnvitals.errors import Error
from nnvitals.terminal import plain

# Each is `<name>_command` in the module of its name, which is imported only when it is used.
_COMMANDS = ["analyze", "compare", "demo", "gradcheck", "matrix", "power-laws", "report", "track"]
_TIMED = ("analyze", "compare", "track")


@contextmanager
def _quick_start() -> Iterator[None]:
    """For a process that is ours alone, and that runs none of the user's code."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # we use our own threads, and its idle ones spin
    gc.disable()  # nothing that an import makes is garbage
    yield
    gc.freeze()
    gc.enable()


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        fresh = cmd_name in _TIMED and "numpy" not in sys.modules
        with _quick_start() if fresh else nullcontext():
            module = import_module(f"{__name__}.{name}")
        command: click.Command = getattr(module, f"{name}_command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Error as error:
            raise _BadInput(plain(str(error))) from error
        except KeyboardInterrupt as stop:  # not 1, which says that a check failed
            click.echo(" ".join(["\nStopped.", *getattr(stop, "__notes__", ())]), err=True)
            raise SystemExit(130) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nnvitals")
def main() -> None:
    """Check a network's gradients, and read what its layers have learned."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
