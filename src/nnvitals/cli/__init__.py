"""The nnvitals command. Each subcommand parses, calls the library and prints."""

import io
import sys
from typing import Any

import click

from nnvitals.cli.analyze import analyze_command
from nnvitals.cli.compare import compare_command
from nnvitals.cli.demo import demo_command
from nnvitals.cli.gradcheck import gradcheck_command
from nnvitals.cli.matrix import matrix_command
from nnvitals.cli.power_laws import power_laws_command
from nnvitals.cli.report import report_command
from nnvitals.cli.track import track_command
from nnvitals.errors import Error
from nnvitals.terminal import plain


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Error as error:
            raise _BadInput(plain(str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nnvitals")
def main() -> None:
    """Check a network's gradients, and read what its layers have learned."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")


main.add_command(analyze_command)
main.add_command(compare_command)
main.add_command(demo_command)
main.add_command(gradcheck_command)
main.add_command(matrix_command)
main.add_command(power_laws_command)
main.add_command(report_command)
main.add_command(track_command)
