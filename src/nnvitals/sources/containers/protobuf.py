"""The protobuf wire format, read lazily, so that a large field is a range and not a copy."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.sources import limits
from nnvitals.sources.storage.files import Bytes, File, check_range

_PAGE = 1 << 16
_FIXED_WIDTHS = {1: 8, 5: 4}

Span = tuple[int, int]  # offset and length


class Pages:
    """Keeps the few pages of a file that a parser goes back and forth in."""

    def __init__(self, file: File) -> None:
        self.file, self.fields = file, 0
        self.page = lru_cache(maxsize=512)(self._read_page)

    def _read_page(self, number: int) -> bytes:
        # Pages overlap, so that a field's tag and length are always within one.
        start = number * _PAGE
        return self.file.read(start, min(_PAGE + 32, self.file.size - start)).tobytes()

    def read(self, offset: int, length: int) -> bytes:
        number, start = divmod(offset, _PAGE)
        if start + length <= _PAGE:
            return self.page(number)[start : start + length] if length else b""
        limits.check(length, limits.HEADER_BYTES // 100, "bytes in a name or a shape")
        return self.file.read(offset, length).tobytes()


class Message:
    """The fields of one message, by number: integers, and spans for everything else."""

    def __init__(self, pages: Pages, span: Span) -> None:
        self.pages = pages
        self.fields = fields = defaultdict[int, list[Any]](list)
        position, end = span[0], sum(span)
        while position < end:
            number, at = divmod(position, _PAGE)
            page, base = pages.page(number), position - at
            tag, at = (page[at], at + 1) if page[at] < 0x80 else _varint(page, at)
            if (wire := tag & 7) in _FIXED_WIDTHS:
                value = _FIXED_WIDTHS[wire]
            elif wire in (0, 2):
                value, at = (page[at], at + 1) if page[at] < 0x80 else _varint(page, at)
            else:
                raise ValueError("it is not valid protobuf")
            fields[tag >> 3].append((base + at, value) if wire else _signed(value))
            position = base + at + (value if wire else 0)
            pages.fields += 1
            if pages.fields > limits.HEADER_STEPS:
                limits.check(pages.fields, limits.HEADER_STEPS, "fields in its graph")
        if position > end:
            check_range(pages.file, 0, position)
            raise ValueError("a field reaches outside its message")

    def messages(self, number: int) -> list["Message"]:
        return [Message(self.pages, span) for span in self.fields[number]]

    def texts(self, number: int) -> list[str]:
        return [self.pages.read(*span).decode(errors="replace") for span in self.fields[number]]

    def text(self, number: int) -> str:
        return self.texts(number)[-1] if self.fields[number] else ""

    def integers(self, number: int) -> list[int]:
        """Return a repeated field, whether or not it is packed."""
        values: list[int] = []
        for item in self.fields[number]:
            if isinstance(item, int):
                values.append(item)
            else:
                limits.check(item[1], 10 * limits.AXES, "bytes in a shape")
                values += unpack_varints(np.frombuffer(self.pages.read(*item), np.uint8)).tolist()
        return values


def unpack_varints(data: Bytes) -> NDArray[np.int64]:
    """Decode a run of variable-length integers: 7 bits in each byte, lowest first."""
    last = np.flatnonzero(data < 0x80)
    lengths = np.diff(last, prepend=-1)
    values = np.zeros(last.size, np.uint64)
    for back in range(min(lengths.max(initial=0), 10)):
        longer = lengths > back
        values[longer] = values[longer] << np.uint64(7) | data[last[longer] - back] & 0x7F
    return values.view(np.int64)


def _varint(page: bytes, at: int) -> tuple[int, int]:
    value = 0
    for i in range(10):
        value |= (page[at + i] & 0x7F) << 7 * i
        if page[at + i] < 0x80:
            return value, at + i + 1
    raise ValueError("it is not valid protobuf")


def _signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value
