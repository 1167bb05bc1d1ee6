"""Filling in the templates."""

import json
import math
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from nnvitals.analysis.comparison.result import Comparison
from nnvitals.analysis.history.result import History
from nnvitals.analysis.result import Analysis
from nnvitals.gradients.result import GradientCheck
from nnvitals.report.html.analysis import analysis_page
from nnvitals.report.html.comparison import comparison_page
from nnvitals.report.html.encoding import encode
from nnvitals.report.html.gradients import gradient_page
from nnvitals.report.html.history import history_page
from nnvitals.report.html.page import Page
from nnvitals.report.pictures.palette import PALETTE, look_of, text_on
from nnvitals.terminal import plain

_PAGES: dict[type, Callable[[Any], Page]] = {
    Analysis: analysis_page,
    Comparison: comparison_page,
    History: history_page,
    GradientCheck: gradient_page,
}


def to_html(result: object) -> str:
    """The whole report. Its text is in the markup; a script draws the pictures."""
    page = _PAGES[type(result)](result)
    cells = [[column.cell(row.record) for column in page.columns] for row in page.rows]
    data = {
        "figures": [encode(figure.picture) for figure in page.figures],
        "rows": [
            {
                "explanation": plain(row.explanation),
                "facts": [plain(text) for text, _ in own],
                "pictures": list(map(encode, page.pictures_of(row.record))),
            }
            for row, own in zip(page.rows, cells, strict=True)
        ],
    }
    # With "<" spelled as an escape, no name can end the element that holds the data.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    script = _asset("charts.js") + _asset("page.js")
    return _render(
        "page.html",
        page=page,
        cells=cells,
        data=Markup(text),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def to_notebook(result: object) -> str:
    """The finding and the table, without a script, since notebook viewers run none."""
    page = _PAGES[type(result)](result)
    cells = [[column.cell(row.record) for column in page.columns] for row in page.rows]
    return _render("notebook.html", page=page, cells=cells)


def _render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_asset),
        autoescape=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "palette": PALETTE,
        "look_of": look_of,
        "text_on": text_on,
        "sort_key": _sort_key,
    }
    return environment


def _sort_key(value: object) -> object:
    """A shape sorts by its size, and an interval by its lower end."""
    if isinstance(value, tuple) and value:
        return value[0] if isinstance(value[0], float) else math.prod(value)
    return f"{value:.8g}" if isinstance(value, int | float) else "" if value is None else value


def _asset(name: str) -> str:
    return (files("nnvitals.report.html") / "assets" / name).read_text("utf-8")
