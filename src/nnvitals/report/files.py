"""Saving and loading results."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnvitals.atomic import replacing
from nnvitals.errors import InputError, InputTypeError, NotFoundError, storage_errors
from nnvitals.gradients.result import GradientCheck
from nnvitals.paths import user_path
from nnvitals.report.csv_format import to_csv
from nnvitals.report.history_file import from_lines, is_history_file
from nnvitals.report.json_format import Result, from_json, to_json
from nnvitals.report.possible import check_possible

if TYPE_CHECKING:
    from nnvitals.report.sheets import Sheet


def _to_html(result: Result | GradientCheck) -> str:
    from nnvitals.report.html.render import to_html  # Jinja loads only when it is needed

    return to_html(result)


FORMATS: dict[str, Callable[[Any], str]] = {".html": _to_html, ".json": to_json, ".csv": to_csv}
IMAGES = (".png", ".svg", ".pdf")
PICTURES = (".html", *IMAGES)
_MODEL_FILE = re.compile(r"((\w+_)?config|tokenizer|vocab|.*\.safetensors\.index)\.json")


def save(result: Result | GradientCheck, path: str | os.PathLike[str]) -> None:
    """Write `result` in the format of the path's suffix.

    .json holds all of it, .csv the layers' table, .html a report, and .png, .svg or .pdf its main
    pictures. A gradient check has only the report and the pictures. An existing file is replaced
    only once the new one is complete.
    """
    if not isinstance(result, Result | GradientCheck):
        raise InputTypeError(
            "save takes an Analysis, a Comparison, a History or a GradientCheck, then a path; "
            f"got {type(result).__name__}."
        )
    target = check_destination(path, PICTURES if isinstance(result, GradientCheck) else None)
    if is_image(target):
        from nnvitals.report.sheets import sheet_of

        save_sheet(sheet_of(result), target)
    else:
        _write(FORMATS[target.suffix.lower()](result).encode(errors="backslashreplace"), target)


def save_sheet(sheet: "Sheet", path: str | os.PathLike[str]) -> None:
    from nnvitals.report.drawing import to_image  # matplotlib too

    target = check_destination(path, IMAGES)
    _write(to_image(sheet, target.suffix.lower()), target)


def is_image(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in IMAGES


def _write(content: bytes, target: Path) -> None:
    with replacing(target) as file:
        file.write(content)


def check_destination(path: str | os.PathLike[str], suffixes: Sequence[str] | None = None) -> Path:
    """Refuse a path that `save` could not write, so that it can be done before the work."""
    target = user_path(path)
    *others, last = suffixes = suffixes or [*IMAGES, *FORMATS]
    if target.suffix.lower() not in suffixes:
        raise InputError(
            f"cannot write {path} in that format. End it in {', '.join(others)} or {last}."
        )
    with storage_errors(f"write {path}"):
        if not target.parent.is_dir():
            raise NotFoundError(f"cannot write {path}: create the folder {target.parent} first.")
        if target.is_dir():
            raise InputError(f"cannot write {path}: it is a folder. Choose another name.")
        if _MODEL_FILE.fullmatch(target.name) and any(target.parent.glob("*.safetensors")):
            raise InputError(
                f"cannot write {path}: the checkpoint there uses that name. Rename it."
            )
    return target


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result that `save`, `-o` or `--json` wrote as JSON, or a monitor's history."""
    with storage_errors(f"read {path}"):
        content = user_path(path).read_bytes()
    try:
        result = from_lines(content) if is_history_file(content) else from_json(content)
        check_possible(result)
    except InputError as error:
        raise InputError(f"cannot load {path}: {error}") from error
    return result
