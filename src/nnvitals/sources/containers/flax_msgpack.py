"""What `flax.serialization.to_bytes` writes: nested msgpack maps with arrays as extensions.

msgpack reads the maps. It would load every array too, so those are stepped over.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnvitals.extras import require
from nnvitals.sources import limits
from nnvitals.sources.storage.files import Bytes, File, Folder, check_range, open_stream
from nnvitals.sources.storage.strided import element_type, stored_tensor
from nnvitals.sources.tensor import Listing, Shape, Tensor

_MAPS = {*range(0x80, 0x90), 0xDE, 0xDF}
_SIZED_EXTENSIONS = {0xC7: 1, 0xC8: 2, 0xC9: 4}  # first byte: bytes in the length that follows
_SHORT_EXTENSION = 0xD8  # of 16 bytes; shorter ones cannot hold an array
_ARRAY = 1
_CHUNKED = "__msgpack_chunked_array__"


@dataclass(frozen=True)
class _Array:
    shape: Shape
    dtype: str
    offset: int
    length: int


@dataclass(frozen=True)
class Joined:
    """The pieces into which Flax cuts an array of over a gigabyte, as one file."""

    label: str
    size: int
    archive: File
    pieces: tuple[_Array, ...]

    def read(self, offset: int, length: int) -> Bytes:
        parts = [np.empty(0, np.uint8)]
        for piece in self.pieces:
            first, last = max(offset, 0), min(offset + length, piece.length)
            if first < last:
                parts.append(self.archive.read(piece.offset + first, last - first))
            offset -= piece.length
        return np.concatenate(parts)


class _Parser:
    def __init__(self, file: File) -> None:
        self._msgpack = require("msgpack", extra="flax", to=f"read {file.label}")
        self._file, self._stream, self._position, self._entries = file, open_stream(file), 0, 0

    def value(self, depth: int = 0) -> Any:
        check_range(self._file, self._position, 1)
        self._stream.seek(self._position)
        opening = self._stream.read(6)
        if opening[0] in _MAPS:
            count = self._unpack(lambda unpacker: unpacker.read_map_header())
            self._entries += count
            limits.check(self._entries, limits.TENSORS, "entries")
            limits.check(depth, limits.NESTING, "levels of nesting")
            return {str(self._plain()): self.value(depth + 1) for _ in range(count)}
        width = _SIZED_EXTENSIONS.get(opening[0], 0)
        if not (width or opening[0] == _SHORT_EXTENSION) or opening[1 + width] != _ARRAY:
            return self._plain()
        self._position += 2 + width
        end = self._position + (int.from_bytes(opening[1 : 1 + width]) if width else 16)
        check_range(self._file, 0, end)
        _, shape, dtype = self._unpack(lambda u: (u.read_array_header(), u.unpack(), u.unpack()))
        self._stream.seek(self._position)
        start = self._position + 1 + {0xC4: 1, 0xC5: 2, 0xC6: 4}[self._stream.read(1)[0]]
        self._position = end
        if not all(type(n) is int for n in shape) or len(shape) > limits.AXES:
            raise ValueError("a shape is malformed")
        if (element := element_type(dtype)) and math.prod(shape) * element.itemsize != end - start:
            raise ValueError("the shape of an array does not match its length in bytes")
        return _Array(tuple(shape), str(dtype), start, end - start)

    def _plain(self) -> Any:
        return self._unpack(lambda unpacker: unpacker.unpack())

    def _unpack(self, read: Any) -> Any:
        self._stream.seek(self._position)
        unpacker = self._msgpack.Unpacker(self._stream, read_size=256, max_buffer_size=1 << 20)
        value = read(unpacker)
        self._position += unpacker.tell()
        return value


def list_tensors(file: File, folder: Folder) -> Listing:
    return Listing(file.label, list(_tensors(file, _Parser(file).value(), ())))


def _tensors(file: File, node: Any, path: tuple[str, ...]) -> Iterator[Tensor]:
    name = ".".join(path)
    if isinstance(node, _Array):
        yield stored_tensor(name, node.shape, node.dtype, file, node.offset)
    elif isinstance(node, dict) and _CHUNKED in node:
        pieces = tuple(node["chunks"].values())
        joined = Joined(file.label, sum(piece.length for piece in pieces), file, pieces)
        yield stored_tensor(name, tuple(node["shape"].values()), pieces[0].dtype, joined, 0)
    elif isinstance(node, dict):
        for key, value in node.items():
            yield from _tensors(file, value, (*path, key))
