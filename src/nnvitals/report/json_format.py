"""A whole result as strict JSON, and back."""

import json
import math
from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from nnvitals.analysis.result import Analysis
from nnvitals.errors import InputError
from nnvitals.numeric import Floats

FORMAT_VERSION = 1


def to_json(result: Analysis) -> str:
    """Write one record on each line, which keeps the file easy to search and to diff."""
    encode = json.JSONEncoder(allow_nan=False, default=_encodable).encode

    def lines(value: object) -> str:
        if isinstance(value, tuple) and value:
            return "[\n  " + ",\n  ".join(map(encode, value)) + "\n ]"
        return encode(value)

    document = {"format_version": FORMAT_VERSION, **_encodable(result)}
    return "{\n" + ",\n".join(f' "{key}": {lines(v)}' for key, v in document.items()) + "\n}\n"


def _encodable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return {field.name: getattr(value, field.name) for field in fields(value)}


def from_json(content: bytes) -> Analysis:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"it is not valid JSON ({error}). Only results saved as .json can be loaded."
        ) from error
    if not isinstance(document, dict) or "format_version" not in document:
        raise InputError("it has no format_version, so it is not a result saved by nnvitals.")
    if type(version := document["format_version"]) is not int or version < 1:
        raise _damaged(f"format_version cannot be {version!r:.40}")
    if version != FORMAT_VERSION:
        raise InputError(
            f"it has format version {version!r}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade nnvitals."
        )
    result: Analysis = _Builder().build(Analysis, document, "result")
    return result


class _Builder:
    """Builds records from parsed JSON, checking each value against its field's annotation."""

    def __init__(self) -> None:
        self._hints: dict[Any, dict[str, Any]] = {}

    def build(self, kind: Any, value: Any, where: str) -> Any:
        if isinstance(kind, UnionType):
            options = get_args(kind)
            return self.build(type(value) if type(value) in options else options[0], value, where)
        if kind is float and _is_number(value):
            return float(value)
        if kind in (int, str, NoneType) and type(value) is kind:
            return value
        if kind == Floats and isinstance(value, list) and all(map(_is_number, value)):
            return np.array(value, dtype=np.float64)
        if get_origin(kind) is tuple and isinstance(value, list):
            item = get_args(kind)[0]
            return tuple(self.build(item, v, f"{where}[{i}]") for i, v in enumerate(value))
        if get_origin(kind) is dict and isinstance(value, dict):
            item = get_args(kind)[1]
            return {key: self.build(item, v, f"{where}.{key}") for key, v in value.items()}
        if is_dataclass(kind) and isinstance(value, dict):
            return self._record(kind, value, where)
        raise _damaged(f"{where} cannot be {value!r:.40}")

    def _record(self, kind: Any, value: dict[str, Any], where: str) -> Any:
        if kind not in self._hints:
            self._hints[kind] = get_type_hints(kind)
        hints = self._hints[kind]
        # A field with a default may be absent, so that a later release can add one.
        required = {f.name for f in fields(kind) if f.default is f.default_factory is MISSING}
        if missing := required - value.keys():
            raise _damaged(f"{where} has no {min(missing)!r}")
        present = {key: hint for key, hint in hints.items() if key in value}
        return kind(**{k: self.build(h, value[k], f"{where}.{k}") for k, h in present.items()})


def _is_number(value: object) -> bool:
    if type(value) is int:
        return value.bit_length() < 1024
    return type(value) is float and math.isfinite(value)


def _damaged(cause: str) -> InputError:
    return InputError(f"it is damaged: {cause}. Run the analysis again.")
