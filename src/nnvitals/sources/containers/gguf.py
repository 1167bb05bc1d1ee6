"""GGUF: metadata, a table of tensors, then their data.

The format's own reader builds an array for every token of the vocabulary, which takes seconds and
hundreds of megabytes. Here the metadata is stepped over.
"""

import io
import struct
from dataclasses import replace
from typing import Any

from nnvitals.errors import InputError
from nnvitals.extras import require
from nnvitals.sources import limits
from nnvitals.sources.recipes import GGML
from nnvitals.sources.storage.files import File, Folder, open_stream, read_exactly
from nnvitals.sources.storage.strided import stored_tensor
from nnvitals.sources.tensor import Listing, Shape, Tensor

_SCALARS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_PLAIN_TYPES = {0: "float32", 1: "float16", 28: "float64", 30: "bfloat16"} | {
    24 + i: f"int{8 << i}" for i in range(4)
}


class _Header:
    def __init__(self, file: File) -> None:
        self.stream, self._file, self._values = open_stream(file), file, 0

    def numbers(self, layout: str) -> tuple[Any, ...]:
        layout = "<" + layout
        return struct.unpack(layout, read_exactly(self.stream, struct.calcsize(layout)))

    def text(self) -> str:
        return read_exactly(self.stream, *self.numbers("Q")).decode(errors="replace")

    def value(self, kind: int, depth: int = 0) -> Any:
        """Return a number, or step over text or an array."""
        if kind in _SCALARS:
            return self.numbers(_SCALARS[kind])[0]
        if kind not in (_STRING, _ARRAY):
            raise ValueError("its metadata has a value of unknown type")
        kind, count = self.numbers("IQ") if kind == _ARRAY else (_STRING, 1)
        if kind in _SCALARS:
            self.stream.seek(count * struct.calcsize(_SCALARS[kind]), io.SEEK_CUR)
        elif kind == _STRING:
            self.count(count)
            read, seek = self.stream.read, self.stream.seek
            for _ in range(count):
                seek(int.from_bytes(read(8), "little"), io.SEEK_CUR)
        else:
            self.count(count * 20)  # arrays of arrays are that much slower
            limits.check(depth, limits.NESTING, "levels of nesting")
            for _ in range(count):
                self.value(kind, depth + 1)
        return None

    def count(self, values: int) -> None:
        self._values += values
        limits.check(self._values, limits.HEADER_VALUES, "values in its metadata")


def list_tensors(file: File, folder: Folder) -> Listing:
    header = _Header(file)
    version, tensor_count, key_count = header.numbers("4xIQQ")
    if version not in (2, 3):
        raise InputError(
            f"{file.label} is big-endian GGUF, or of a version other than 2 and 3. Convert it with "
            "llama.cpp's tools."
        )
    limits.check(tensor_count, limits.TENSORS, "tensors")
    limits.check(key_count, limits.TENSORS, "keys in its metadata")
    metadata = {header.text()[:99]: header.value(*header.numbers("I")) for _ in range(key_count)}

    entries = []
    for _ in range(tensor_count):
        name, (axes,) = header.text(), header.numbers("I")
        limits.check(len(name), limits.NAME_LENGTH, "characters in a tensor's name")
        limits.check(axes, limits.AXES, "axes in a tensor")
        *fastest_first, kind, offset = header.numbers(f"{axes}QIQ")
        entries.append((name, tuple(reversed(fastest_first)), kind, offset))
    end = header.stream.tell()
    start = end + -end % metadata.get("general.alignment", 32)
    tensors = [_describe(name, shape, kind, file, start + at) for name, shape, kind, at in entries]
    return Listing(file.label, [replace(tensor, producer="torch") for tensor in tensors])


def _describe(name: str, shape: Shape, kind: int, file: File, offset: int) -> Tensor:
    if kind in _PLAIN_TYPES:
        return stored_tensor(name, shape, _PLAIN_TYPES[kind], file, offset)
    gguf = require("gguf", extra="gguf", to=f"read the quantised tensors of {file.label}")
    if kind not in gguf.GGML_QUANT_SIZES:
        unknown = f"GGUF type {kind}, which the installed gguf package does not know"
        return Tensor(name, shape, f"type {kind}", problem=unknown)
    ggml_type = gguf.GGMLQuantizationType(kind)
    in_bytes = gguf.quant_shape_to_byte_shape(shape, ggml_type)
    blocks = stored_tensor(name, in_bytes, "uint8", file, offset)
    return replace(blocks, shape=shape, dtype=ggml_type.name, recipe=GGML)
