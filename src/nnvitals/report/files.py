"""Saving and loading results."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from nnvitals.analysis.result import Analysis
from nnvitals.errors import InputError, InputTypeError, NotFoundError, storage_errors
from nnvitals.paths import user_path
from nnvitals.report.csv_format import to_csv
from nnvitals.report.json_format import from_json, to_json

FORMATS: dict[str, Callable[[Analysis], str]] = {".json": to_json, ".csv": to_csv}
_MODEL_FILE = re.compile(r"((\w+_)?config|tokenizer|vocab|.*\.safetensors\.index)\.json")


def save(result: Analysis, path: str | os.PathLike[str]) -> None:
    """Write `result` as .json (all of it) or .csv (the layers' table), by the path's suffix.

    An existing file is replaced only once the new one is complete.
    """
    if not isinstance(result, Analysis):
        raise InputTypeError(f"save takes an Analysis, then a path; got {type(result).__name__}.")
    target = check_destination(path)
    content = FORMATS[target.suffix.lower()](result).encode(errors="backslashreplace")
    with storage_errors(f"write {path}"):
        target = target.resolve()  # write through a symbolic link, not over it
        with TemporaryDirectory(dir=target.parent, prefix=".nnvitals-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)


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


def load(path: str | os.PathLike[str]) -> Analysis:
    """Read a result that `save`, `-o` or `--json` wrote as JSON."""
    with storage_errors(f"read {path}"):
        content = user_path(path).read_bytes()
    try:
        return from_json(content)
    except InputError as error:
        raise InputError(f"cannot load {path}: {error}") from error
