"""nnvitals power-laws"""

import click

from nnvitals.report.files import save_sheet


@click.command("power-laws")
@click.argument("exponents", nargs=-1, type=float, metavar="[ALPHA]...")
@click.option("-o", "--output", required=True, metavar="FILE", help="A .png, .svg or .pdf.")
def power_laws_command(exponents: tuple[float, ...], output: str) -> None:
    """Draw power laws on linear and log-log axes. The exponents are 2 to 6 unless given."""
    from nnvitals.report.pictures.eigenvalues import EXPONENTS, power_laws
    from nnvitals.report.sheets import Sheet

    save_sheet(Sheet("", [power_laws(exponents or EXPONENTS)]), output)
