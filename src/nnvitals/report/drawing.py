"""Drawing pictures with matplotlib."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from nnvitals.report.pictures.chart import Axis, Chart, Grid, Mark, Picture, floats
from nnvitals.report.pictures.palette import PALETTE, text_on
from nnvitals.report.sheets import Sheet
from nnvitals.terminal import plain, shortened

_DASHES: dict[str, Any] = {"dashed": "--", "dotted": ":"}
_MARKERS = {"up": "^", "down": "v", "cross": "x", "square": "s"}
_PANEL_INCHES, _WIDE_INCHES, _HEIGHT_INCHES = 4.6, 9.2, 3.6
_CROWD = 200  # points


def draw(picture: Picture, ax: Axes) -> Axes:
    colours = _colours(ax)
    if isinstance(picture, Grid):
        handles = _grid(picture, ax, colours)
    elif picture.marks:
        handles = _chart(picture, ax, colours)
    else:
        ax.set_title(_text(picture.title), loc="left")
        ax.set_axis_off()
        words = _text(textwrap.fill(plain(picture.note), 44), lines=True)
        ax.text(0.5, 0.5, words, ha="center", va="center", transform=ax.transAxes)
        return ax
    columns = max(1, min(len(handles), int(_inches(ax) * 13 / _longest(handles))))
    lines = math.ceil(len(handles) / columns)
    ax.set_title(_text(picture.title), loc="left", pad=8 + 13 * lines)
    if handles:  # above the axes, where it can hide no data
        ax.legend(
            handles=handles,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=columns,
            frameon=False,
            fontsize="small",
            borderaxespad=0.2,
            borderpad=0,
            columnspacing=1.2,
            handlelength=1.5,
            labelspacing=0.3,
        )
    if picture.note:
        words = _text(textwrap.fill(picture.note, int(_inches(ax) * 16)), lines=True)
        place: dict[str, Any] = {"xycoords": ("axes fraction", ax.xaxis.label), "va": "top"}
        ax.annotate(words, (0, -0.3), fontsize="x-small", color=colours["muted"], **place)
    return ax


def size_for(rows: Sequence[Sequence[Picture]]) -> tuple[float, list[float]]:
    """The width of a figure of these rows of pictures, and the height of each row, in inches."""
    heights = [max(map(_height, row)) for row in rows]
    wide = len(rows) > 1 or any(map(_is_wide, rows[0]))
    return max(_PANEL_INCHES * max(map(len, rows)), _WIDE_INCHES if wide else 5.6), heights


def to_image(sheet: Sheet, suffix: str) -> bytes:
    """A sheet of pictures as PNG, SVG or PDF. It needs no display, and leaves pyplot alone."""
    title, rows = sheet
    width, heights = size_for(rows)
    figure = Figure(figsize=(width, sum(heights) + 0.4 * bool(title)))
    figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.08)
    if title:
        figure.suptitle(_text(shortened(plain(title), int(10 * width))), fontweight="bold")
    strips = figure.subfigures(len(rows), 1, squeeze=False, height_ratios=heights)
    for strip, row in zip(strips.flat, rows, strict=True):
        for ax, picture in zip(strip.subplots(1, len(row), squeeze=False).flat, row, strict=True):
            draw(picture, ax)
    image = io.BytesIO()
    # Publishers refuse the Type 3 fonts that are matplotlib's default.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format=suffix.removeprefix("."), dpi=150)
    return image.getvalue()


def _height(picture: Picture) -> float:
    if isinstance(picture, Grid) and not picture.row_label:
        return 1.7 + 0.27 * len(picture.rows)
    return _HEIGHT_INCHES + 0.6 * (isinstance(picture, Grid) or picture.square)


def _is_wide(picture: Picture) -> bool:
    if isinstance(picture, Grid):
        return not picture.row_label
    return any(mark.layers for mark in picture.marks)


def _chart(chart: Chart, ax: Axes, colours: dict[str, str]) -> list[Artist]:
    ax.set_xscale("log" if chart.x.log else "linear")
    ax.set_yscale("log" if chart.y.log else "linear")
    # Pictures drawn on the same axes can be compared, so the limits only ever widen.
    for axis, own, limit in (chart.x, ax.xaxis, ax.set_xlim), (chart.y, ax.yaxis, ax.set_ylim):
        held = own.get_view_interval() if ax.has_data() else ()
        limit(min([axis.low, *held]), max([axis.high, *held]))
        _ticks(axis, own)
    crowded = sum(np.size(m.x) for m in chart.marks if m.kind == "points") > _CROWD
    for mark in chart.marks:
        _mark(mark, ax, colours[mark.tone], crowded).set_label(_text(shortened(mark.label, 48)))
    ax.spines[["top", "right"]].set_visible(False)
    if chart.square:
        ax.set_aspect("equal")
    drawn: list[Artist] = [*ax.patches, *ax.collections, *ax.lines]
    return [one for one in drawn if one.get_label() and not one.get_label().startswith("_child")]  # type: ignore[attr-defined]


def _ticks(axis: Axis, own: Any) -> None:
    own.set_label_text(axis.label)
    if axis.ticks:
        own.set_ticks(list(axis.ticks), list(axis.ticks.values()))
        own.set_minor_formatter(NullFormatter())
    elif axis.whole:
        own.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    elif axis.log and axis.high < 100 * axis.low:  # the usual labels would collide
        short = axis.high < 5 * axis.low
        own.set_major_locator(MaxNLocator(5) if short else LogLocator(subs=(1, 2, 5)))
        own.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        own.set_minor_formatter(NullFormatter())


def _mark(mark: Mark, ax: Axes, colour: str, crowded: bool) -> Artist:
    x, y, upper = floats(mark.x), floats(mark.y), floats(mark.upper)
    dashes = _DASHES.get(mark.style, "-")
    match mark.kind:
        case "bars":
            return ax.stairs(y, x, fill=True, color=colour, alpha=0.4, linewidth=0)
        case "band":
            return ax.fill_between(x, y, upper, color=colour, alpha=0.2, linewidth=0)
        case "whiskers":
            return ax.vlines(x, y, upper, colour, alpha=0.45, linewidth=0.6 if crowded else 1.3)
        case "level":
            return ax.axhline(y[0], color=colour, linestyle=dashes, linewidth=0.8)
        case "upright":
            return ax.axvline(x[0], color=colour, linestyle=dashes, linewidth=1.1)
        case "points":
            marker = _MARKERS.get(mark.style, "o")
            face = ax.get_facecolor() if mark.style == "ring" else colour
            return ax.plot(x, y, marker, color=colour, mfc=face, ms=2.5 if crowded else 4.5)[0]
    width, opacity = (0.8, 0.35) if mark.style == "faint" else (1.6, 1)
    return ax.plot(x, y, color=colour, linestyle=dashes, linewidth=width, alpha=opacity)[0]


def _grid(grid: Grid, ax: Axes, colours: dict[str, str]) -> list[Artist]:
    height, width = len(grid.rows), len(grid.columns)
    image, inches = np.zeros((height, width, 4)), _inches(ax)
    if grid.background:
        image[:] = to_rgba(colours[grid.background])
    for cell in grid.cells:
        image[cell.row, cell.column] = to_rgba(colours[cell.tone])
        if cell.text and inches / width > 0.3:
            look = {"color": text_on(colours[cell.tone]), "fontsize": "x-small"}
            ax.text(cell.column, cell.row, cell.text, look, ha="center", va="center")
    edges = np.arange(width + 1) - 0.5, np.arange(height + 1) - 0.5
    ax.pcolormesh(*edges, image, edgecolor=ax.get_facecolor(), linewidth=min(1, 30 / width))
    ax.set_ylim(height - 0.5, -0.5)
    room = inches * 8 / (max(map(len, grid.columns)) + 1)
    for own, labels, most in (ax.xaxis, grid.columns, room), (ax.yaxis, grid.rows, 10):
        every = math.ceil(len(labels) / most) if own is ax.xaxis or grid.row_label else 1
        shown = [_text(shortened(label, 40)) for label in labels[::every]]
        own.set_ticks(range(0, len(labels), every), shown, fontsize="small")
    ax.set(xlabel=grid.column_label, ylabel=grid.row_label)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return [Patch(color=colours[tone], label=meaning) for tone, meaning in grid.legend.items()]


def _colours(ax: Axes) -> dict[str, str]:
    red, green, blue, opacity = to_rgba(ax.get_facecolor())
    dark = bool(opacity) and red + green + blue < 1.5
    return {tone: colour.dark if dark else colour.light for tone, colour in PALETTE.items()}


def _inches(ax: Axes) -> float:
    return float(ax.bbox.width / ax.figure.dpi)


def _longest(handles: list[Artist]) -> float:
    """The usual room that an entry of the legend needs, in characters."""
    return float(np.mean([len(str(one.get_label())) + 4 for one in handles] or [1]))


def _text(words: str, lines: bool = False) -> str:
    """A name with dollar signs is no formula."""
    return (words if lines else plain(words)).replace("$", r"\$")
