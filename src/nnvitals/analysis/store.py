"""Where results are kept between runs, and what tells whether they still hold."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from nnvitals.paths import user_path

FileState = tuple[str, int, int, int]


def store_folder(name: str) -> Path:
    return user_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "nnvitals" / name


def file_states(paths: Iterable[Path]) -> list[FileState]:
    """Any write changes a file's state, even one that puts its size and date back."""
    found = []
    for path in sorted(paths):
        with suppress(OSError):
            if path.is_file():
                status = path.stat()
                found.append((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return found


@cache
def code_digest() -> str:
    """Any change to this package may change a result."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
