"""Files and folders as containers see them, and those on a local disk."""

import io
import json
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, Protocol

import numpy as np
from numpy.typing import NDArray

from nnvitals.errors import Error, InputError, storage_errors
from nnvitals.sources import limits

Bytes = NDArray[np.uint8]


class File(Protocol):
    """A small picklable record from which any worker can read."""

    @property
    def label(self) -> str: ...

    @property
    def size(self) -> int: ...

    def read(self, offset: int, length: int) -> Bytes:
        """Return exactly these bytes."""


class Folder(Protocol):
    @property
    def label(self) -> str: ...

    def names(self) -> list[str]:
        """Return the entries at its top level. Those of subfolders end in a slash."""

    def file(self, name: str) -> File: ...

    def folder(self, name: str) -> "Folder": ...

    def on_disk(self) -> Path:
        """Return a local path that holds all of it, for libraries that read nothing else."""


@dataclass(frozen=True)
class LocalFile:
    label: str
    size: int
    path: Path

    def read(self, offset: int, length: int) -> Bytes:
        data = np.empty(length, np.uint8)
        with self.path.open("rb") as file:
            file.seek(offset)
            if file.readinto(data.data) != length:
                raise InputError("the file was cut short while it was being read")
        return data


def local_file(path: Path, label: str | None = None) -> LocalFile:
    with storage_errors(f"read {path}"):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not a regular file. Save the checkpoint to disk first.")
    return LocalFile(label or str(path), status.st_size, path.absolute())


@dataclass(frozen=True)
class LocalFolder:
    path: Path

    @property
    def label(self) -> str:
        return str(self.path)

    def names(self) -> list[str]:
        with storage_errors(f"read {self.path}"):
            return sorted(entry.name + "/" * entry.is_dir() for entry in self.path.iterdir())

    def file(self, name: str) -> File:
        return local_file(self.path / name)

    def folder(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path / name)

    def on_disk(self) -> Path:
        return self.path


def inside(name: str, named_by: str) -> str:
    """Return the path that one file gives for another, if it stays within their folder."""
    path = PureWindowsPath(name)  # Windows rules treat both kinds of slash as separators
    if path.anchor or ".." in path.parts or not name.isprintable():
        raise outside(path.as_posix(), named_by)
    return path.as_posix()


def outside(name: str, named_by: str) -> InputError:
    return InputError(
        f"{named_by} names {name!r}, which is outside its folder. Keep a model's files together."
    )


def open_stream(file: File, longest_read: int = limits.HEADER_BYTES) -> BinaryIO:
    """Open a file for a parser, which a damaged length cannot then make read gigabytes."""
    # A request costs as much as reading a few hundred kilobytes; a system call far less.
    return io.BufferedReader(_Stream(file, longest_read), 1 << (14 if _is_local(file) else 18))


def _is_local(file: File) -> bool:
    return isinstance(getattr(file, "archive", file), LocalFile)


class _Stream(io.RawIOBase):
    def __init__(self, file: File, longest_read: int) -> None:
        self._file, self._longest_read, self._position = file, longest_read, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._file.size - self._position)
        if length <= 0:
            return 0
        limits.check(length, self._longest_read, "bytes in one part of its header")
        buffer[:length] = self._file.read(self._position, length).data
        self._position += length
        return length


def read_exactly(stream: BinaryIO, length: int) -> bytes:
    limits.check(length, limits.HEADER_BYTES, "bytes in one part of its header")
    if len(data := stream.read(length)) != length:
        raise ValueError("it ends within its header")
    return data


def read_json(file: File) -> dict[str, Any]:
    with parsing(file):
        limits.check(file.size, limits.HEADER_BYTES, "bytes of JSON")
        try:
            document = limits.parse_json(file.read(0, file.size).tobytes())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{file.label} is not valid JSON ({error}). Correct it, or download it again."
            ) from error
        if not isinstance(document, dict):
            raise ValueError("it is not a JSON object")
        return document


def check_range(file: File, offset: int, length: int) -> None:
    if offset < 0 or length < 0:
        raise ValueError("an offset or a length is negative")
    if (missing := offset + length - file.size) > 0:
        raise InputError(
            f"{file.label} is truncated: at least {missing:,} bytes are missing. "
            "Download or save it again."
        )


@contextmanager
def parsing(file: File | Folder) -> Iterator[None]:
    """Blame the file for whatever stops its parser: damage can surface as any exception."""
    try:
        yield
    except limits.LimitError as error:
        raise InputError(
            f"{file.label} is past a limit: it has {error}. If it is not damaged, save the weights "
            "alone, in several safetensors files."
        ) from error
    except Error:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            with storage_errors(f"read {file.label}"):
                raise
        said = str(error).partition("\n")[0].rstrip(".")[:200]
        cause = said if type(error) is ValueError else f"{type(error).__name__}: {said}"
        raise InputError(f"{file.label} is damaged: {cause}. Download or save it again.") from error
