"""The classroom pictures: eigenvalues of a square matrix, and what a power law looks like."""

import math
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike

from nnvitals.errors import InputError
from nnvitals.numeric import Floats, finite_array, real_array
from nnvitals.report.pictures.chart import Chart, Mark, axis_over, from_zero
from nnvitals.report.pictures.palette import SERIES
from nnvitals.spectra.fits import fit_power_law
from nnvitals.spectra.fits.loglog import log_histogram

EXPONENTS = (2, 3, 4, 5, 6)


def magnitudes(eigenvalues: ArrayLike, bins: int = 30) -> Chart:
    if not isinstance(bins, int | np.integer) or bins < 1:
        raise InputError(f"bins must be a whole number of at least 1; got {bins!r}.")
    sizes = np.abs(_flat(eigenvalues))
    counts, edges = np.histogram(sizes, bins, range=(0, sizes.max() or 1))
    y = from_zero("count", counts)._replace(whole=True)
    return Chart("Eigenvalue magnitudes", from_zero("|λ|", edges), y, [Mark("bars", edges, counts)])


def complex_plane(eigenvalues: ArrayLike) -> Chart:
    values = _flat(eigenvalues)
    reach = np.abs(values).max() * np.array([-1.04, 1.04])
    marks = [
        Mark("level", y=[0], tone="grey"),
        Mark("upright", x=[0], tone="grey"),
        Mark("points", values.real, values.imag),
    ]
    axes = axis_over("real part", reach), axis_over("imaginary part", reach)
    return Chart("Eigenvalues in the complex plane", *axes, marks, square=True)


def loglog_fit(values: ArrayLike) -> Chart:
    """Complex values count by their magnitudes, and so do negative ones."""
    sizes = np.abs(_flat(values))
    fit = fit_power_law(sizes, "loglog")
    centres, density = (10**logs for logs in log_histogram(np.sort(sizes[sizes > 0])))
    ends = centres[[0, -1]]
    line = 10 ** ((fit.intercept or 0) - fit.alpha * np.log10(ends))
    marks = [
        Mark("points", centres, density, label="histogram"),
        Mark("line", ends, line, "red", f"regression line, alpha = {fit.alpha:.2f}"),
    ]
    axes = axis_over("|λ|", centres, log=True), axis_over("density", density, line, log=True)
    return Chart("Log-log histogram", *axes, marks)


def power_laws(exponents: ArrayLike = EXPONENTS) -> tuple[Chart, Chart]:
    """The curves x^-alpha from x = 1, on linear and on log-log axes."""
    alphas = real_array(exponents, "the exponents", remedy="Pass numbers such as 2.5.").ravel()
    if not alphas.size or np.abs(alphas).max() > 100:
        raise InputError("give at least one exponent, and none beyond 100 in size.")
    styles = (style for style in cycle(("", "dashed", "dotted")) for _ in SERIES)
    looks = list(zip(alphas, cycle(SERIES), styles))

    def chart(title: str, x: Floats, log: bool) -> Chart:
        marks = [Mark("line", x, x**-a, tone, f"alpha = {a:g}", style) for a, tone, style in looks]
        y = axis_over("x to the power -alpha", *(mark.y for mark in marks), log=log)
        return Chart(title, axis_over("x", x, log=log), y, marks)

    return (
        chart("Power laws, linear axes", np.linspace(1, 5, 161), log=False),
        chart("Power laws, log-log axes", np.geomspace(1, 100, 41), log=True),
    )


def _flat(values: ArrayLike) -> Floats:
    array = finite_array(values, "the eigenvalues")
    if not array.size or math.prod(array.shape) != max(array.shape, default=1):
        raise InputError(
            f"expected a flat list of eigenvalues; got shape {array.shape}. "
            "For a square matrix, pass nv.eigenvalues(matrix)."
        )
    return array.ravel()
