"""Turning callers' paths into ours."""

import os
from pathlib import Path

from nnvitals.errors import InputError, InputTypeError


def user_path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputTypeError(f"expected the path of a file; got {type(given).__name__}.")
    name = os.fsdecode(given)
    if "\0" in name:
        raise InputError(f"the path {name!r} holds a null character. Remove it.")
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path's can raise)
