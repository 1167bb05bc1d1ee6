"""Text attributes of HDF5 objects, in the first version of the object header, which Keras writes.

The HDF5 library trusts the types and lengths of variable-length text: one damaged byte can make
it crash, loop for ever or allocate gigabytes.
"""

import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

from nnvitals.sources import limits
from nnvitals.sources.storage.files import File, open_stream, read_exactly

_ATTRIBUTE, _CONTINUATION = 0x0C, 0x10  # kinds of message
_FIXED_TEXT, _VARIABLE_TEXT = 3, 9  # classes of type


class TextAttributes:
    def __init__(self, file: File) -> None:
        self._stream, self._steps = open_stream(file), 0
        self._heap = cache(self._read_heap)

    def get(self, address: int, name: bytes) -> str:
        """Return an attribute of the object at `address`, or "" if it has none in this form."""
        for start in self._attributes(address):
            version, *sizes = self._unpack(start, "Bx3H")
            name_at = start + 8 + (version == 3)
            if self._bytes(name_at, sizes[0]) != name + b"\0":
                continue
            sizes = [_padded(size) for size in sizes] if version == 1 else sizes
            kind, width = self._unpack(name_at + sizes[0], "B3xI")
            place = (name_at + sum(sizes), width if kind & 15 == _FIXED_TEXT else 0)
            if kind & 15 == _VARIABLE_TEXT:
                length, heap, index = self._unpack(place[0], "IQI")
                place = self._heap(heap)[index] if length else (0, 0)
            return self._bytes(*place).rstrip(b"\0").decode(errors="replace")
        return ""

    def _attributes(self, address: int) -> Iterator[int]:
        version, size = self._unpack(address, "B7xI")
        blocks = [(address + 16, size)] if version == 1 else []
        for position, size in blocks:
            end = position + size
            while position + 8 <= end:
                kind, length = self._unpack(position, "HH")
                if kind == _CONTINUATION:
                    blocks.append(self._unpack(position + 8, "QQ"))
                elif kind == _ATTRIBUTE:
                    yield position + 8
                position += 8 + length

    def _read_heap(self, address: int) -> dict[int, tuple[int, int]]:
        """Return the place and length of each object in a collection of the global heap."""
        magic, size = self._unpack(address, "4s4xQ")
        if magic != b"GCOL":
            raise ValueError("an attribute's text is not where it says")
        objects, position = {}, address + 16
        while position + 16 <= address + size:
            index, length = self._unpack(position, "H6xQ")
            if not index:  # the free space at the end
                break
            objects[index] = position + 16, length
            position += 16 + _padded(length)
        return objects

    def _unpack(self, offset: int, layout: str) -> Any:
        self._steps += 1
        limits.check(self._steps, limits.HEADER_STEPS // 2, "entries in its headers")
        return struct.unpack("<" + layout, self._bytes(offset, struct.calcsize("<" + layout)))

    def _bytes(self, offset: int, length: int) -> bytes:
        self._stream.seek(offset)
        return read_exactly(self._stream, length)


def _padded(size: int) -> int:
    return size + -size % 8
