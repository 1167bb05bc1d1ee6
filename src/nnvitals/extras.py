"""Libraries that only some formats need."""

from importlib import import_module
from typing import Any

from nnvitals.errors import MissingExtraError


def require(module: str, *, extra: str, to: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"the {module} package is needed to {to} ({error}). Run `pip install {module}`, or "
            f'`pip install ".[{extra}]"` in a clone of nnvitals.'
        ) from error
