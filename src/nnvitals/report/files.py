"""Saving and loading results."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from nnvitals.atomic import replacing
from nnvitals.errors import InputError, InputTypeError, NotFoundError, storage_errors
from nnvitals.paths import user_path
from nnvitals.report.csv_format import to_csv
from nnvitals.report.history_file import from_lines, is_history_file
from nnvitals.report.json_format import Result, from_json, to_json

FORMATS: dict[str, Callable[[Result], str]] = {".json": to_json, ".csv": to_csv}
_MODEL_FILE = re.compile(r"((\w+_)?config|tokenizer|vocab|.*\.safetensors\.index)\.json")


def save(result: Result, path: str | os.PathLike[str]) -> None:
    """Write `result` as .json (all of it) or .csv (the layers' table), by the path's suffix.

    An existing file is replaced only once the new one is complete.
    """
    if not isinstance(result, Result):
        raise InputTypeError(
            "save takes an Analysis, a Comparison or a History, then a path; "
            f"got {type(result).__name__}."
        )
    target = check_destination(path)
    content = FORMATS[target.suffix.lower()](result).encode(errors="backslashreplace")
    with replacing(target) as file:
        file.write(content)


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that `save` could not write, so that it can be done before the work."""
    target = user_path(path)
    if target.suffix.lower() not in FORMATS:
        raise InputError(f"cannot tell the format of {path}. End it in {' or '.join(FORMATS)}.")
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
        return from_lines(content) if is_history_file(content) else from_json(content)
    except InputError as error:
        raise InputError(f"cannot load {path}: {error}") from error
