"""The members of a zip archive, as files."""

import struct
import zipfile
import zlib
from dataclasses import dataclass

import numpy as np

from nnvitals.errors import InputError
from nnvitals.sources import limits
from nnvitals.sources.storage.files import Bytes, File, check_range, open_stream

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Member:
    label: str
    size: int
    archive: File
    header: int
    packed_size: int
    compressed: bool  # if so, every read starts from the beginning

    def read(self, offset: int, length: int) -> Bytes:
        # Looked up here and not when listing, where it would cost a request for each member.
        header = self.archive.read(self.header, _LOCAL_HEADER.size)
        magic, *skipped = _LOCAL_HEADER.unpack(header.data)
        start = self.header + _LOCAL_HEADER.size + sum(skipped)
        if magic != b"PK\x03\x04" or start + self.packed_size > self.archive.size:
            raise ValueError("a member of the archive is not where its directory says")
        if self.compressed:
            return self._inflate(start, offset, length)
        return self.archive.read(start + offset, length)

    def _inflate(self, start: int, offset: int, length: int) -> Bytes:
        data, inflater = np.empty(length, np.uint8), zlib.decompressobj(-zlib.MAX_WBITS)
        position, end = -offset, start + self.packed_size
        while position < length:
            packed = inflater.unconsumed_tail
            if not packed and (count := min(_CHUNK, offset + length, end - start)):
                packed, start = self.archive.read(start, count).tobytes(), start + count
            piece = inflater.decompress(packed, min(_CHUNK, length - position))
            if not piece and (inflater.eof or not packed):
                raise ValueError("a member of the archive is shorter than its directory says")
            wanted = piece[max(-position, 0) :]
            position += len(piece)
            if wanted:
                data[position - len(wanted) : position] = np.frombuffer(wanted, np.uint8)
        return data


def list_members(archive: File) -> dict[str, Member]:
    try:
        entries = zipfile.ZipFile(open_stream(archive, limits.ZIP_DIRECTORY_BYTES)).infolist()
    except zipfile.BadZipFile as error:
        raise ValueError("it is a zip archive that is truncated or has no directory") from error
    members = {}
    for entry in entries:
        compressed = entry.compress_type == zipfile.ZIP_DEFLATED
        if entry.flag_bits & 1 or not (compressed or entry.compress_type == zipfile.ZIP_STORED):
            raise InputError(
                f"{archive.label} is encrypted, or compressed by an unusual method. Unpack it, "
                "and zip it again with the defaults."
            )
        check_range(archive, entry.header_offset, _LOCAL_HEADER.size + entry.compress_size)
        size = entry.file_size if compressed else entry.compress_size
        members[entry.filename] = Member(
            archive.label, size, archive, entry.header_offset, entry.compress_size, compressed
        )
    limits.check_expansion(sum(member.size for member in members.values()), archive.size)
    return members
