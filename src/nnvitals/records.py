"""Frozen records as strict JSON, and back, checked against their annotations."""

import json
import math
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from nnvitals.errors import InputError
from nnvitals.numeric import Floats

Record = TypeVar("Record")


def as_plain(value: Any) -> Any:
    """One level of a record or an array, as a dict or a list."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    return {field.name: getattr(value, field.name) for field in fields(value)}


encode = json.JSONEncoder(allow_nan=False, default=as_plain).encode


def build(kind: type[Record], parsed: object) -> Record:
    record: Record = _build(kind, parsed, "result")
    return record


def damaged(cause: str) -> InputError:
    return InputError(f"it is damaged: {cause}. Run the analysis again.")


def _build(kind: Any, value: Any, where: str) -> Any:
    if isinstance(kind, UnionType):
        options = kind.__args__
        kind = type(value) if type(value) in options else options[0]
    if kind is float and _is_number(value):
        return float(value)
    if kind in (int, str, bool, NoneType) and type(value) is kind:
        return value
    if kind == Floats and isinstance(value, list) and all(map(_is_number, value)):
        return np.array(value, dtype=np.float64)
    if get_origin(kind) is tuple and isinstance(value, list):
        item = get_args(kind)[0]
        return tuple(_build(item, v, f"{where}[{i}]") for i, v in enumerate(value))
    if get_origin(kind) is dict and isinstance(value, dict):
        item = get_args(kind)[1]
        return {key: _build(item, v, f"{where}.{key}") for key, v in value.items()}
    if is_dataclass(kind) and isinstance(value, dict):
        return _record(kind, value, where)
    raise damaged(f"{where} cannot be {value!r:.40}")


def _record(kind: Any, value: dict[str, Any], where: str) -> Any:
    hints, required = _fields_of(kind)
    if missing := required - value.keys():
        raise damaged(f"{where} has no {min(missing)!r}")
    return kind(**{k: _build(h, value[k], f"{where}.{k}") for k, h in hints.items() if k in value})


@cache
def _fields_of(kind: Any) -> tuple[dict[str, Any], set[str]]:
    # A field with a default may be absent, so that a later release can add one.
    required = {f.name for f in fields(kind) if f.default is f.default_factory is MISSING}
    return get_type_hints(kind), required


def _is_number(value: object) -> bool:
    if type(value) is int:
        return value.bit_length() < 1024
    return type(value) is float and math.isfinite(value)
