"""The nnvitals command. Each subcommand parses, calls the library and prints."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from nnvitals.errors import Error
from nnvitals.terminal import plain

# Each is `<name>_command` in the module of its name, which is imported only when it is used.
_COMMANDS = ["analyze", "compare", "demo", "gradcheck", "matrix", "power-laws", "report", "track"]


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"{__name__}.{name}"), f"{name}_command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Error as error:
            raise _BadInput(plain(str(error))) from error
        except KeyboardInterrupt:  # not 1, which says that a check failed
            click.echo("\nStopped.", err=True)
            raise SystemExit(130) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nnvitals")
def main() -> None:
    """Check a network's gradients, and read what its layers have learned."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
