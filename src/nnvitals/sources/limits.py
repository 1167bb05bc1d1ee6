"""Bounds on what a file may declare. Each is well above any published model's."""

import json
from typing import Any

from nnvitals.errors import InputError

HEADER_BYTES = 100_000_000  # safetensors' own limit, applied to every header and index
HEADER_VALUES = 3_000_000  # in JSON or GGUF metadata
HEADER_STEPS = 1_000_000  # pickle operations, protobuf fields or msgpack entries
ZIP_DIRECTORY_BYTES = 10_000_000
CHUNK_TABLE_BYTES = 50_000_000  # a distributed checkpoint's, which grows with the number of ranks
TENSORS = 100_000  # in one file
MATRICES = 1_000_000  # in a checkpoint, once its stacks are cut up
NESTING = 100
AXES = 32
NAME_LENGTH = 1000
ELEMENTS = 2**36  # in one tensor
TEXT_BYTES = 500_000_000  # of one matrix written as text
EXPANSION = 100  # of compressed data, beyond the first HEADER_BYTES


class LimitError(InputError):
    """Worded to follow a file's name, which whoever opened the file adds."""


def check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitError(f"over {limit:,} {what}")


def check_expansion(declared: int, stored: int) -> None:
    if declared > max(HEADER_BYTES, EXPANSION * stored):
        raise LimitError(f"data that expands over {EXPANSION} times, to {declared:,} bytes")


def parse_json(text: bytes) -> Any:
    """Parse JSON, whose objects can take thirty times the memory of its text."""
    check(sum(map(text.count, b",[{")), HEADER_VALUES, "values in its JSON")
    return json.loads(text)
