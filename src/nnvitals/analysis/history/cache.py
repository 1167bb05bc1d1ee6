"""Results for checkpoints that have not changed since they were last read."""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nnvitals import records
from nnvitals.analysis.history.reading import Snapshot
from nnvitals.analysis.store import FileState, code_digest, file_states
from nnvitals.atomic import replacing
from nnvitals.errors import Error
from nnvitals.paths import user_path

_MOST_BYTES = 1 << 30


def fingerprint(source: object) -> list[FileState] | None:
    """Something that changes whenever a local checkpoint does. None for any other source."""
    if not isinstance(source, str | os.PathLike) or not (path := user_path(source)).exists():
        return None
    files = path.rglob("*") if path.is_dir() else _with_companions(path)
    return [(str(path.resolve()), 0, 0, 0), *file_states(files)]


def _with_companions(file: Path) -> set[Path]:
    """A file may be read with a config, and with shards or data named after it."""
    stem = re.sub(r"-\d+-of-\d+.*|\.[a-z]+(\.index(\.\w+)?\.json)?$", "", file.name)
    companion = re.compile(rf"{re.escape(stem)}(-\d+-of-|\.(?!\d)).*|.*config\.json")
    return {file, *(path for path in file.parent.glob("*") if companion.fullmatch(path.name))}


@dataclass(frozen=True)
class Cache:
    """One small file for each result. Whatever goes wrong here only costs the time saved."""

    folder: Path

    def get(self, key: object) -> Snapshot | None:
        with suppress(OSError, ValueError, RecursionError):
            return records.build(Snapshot, json.loads(self._path(key).read_bytes()))
        return None

    def put(self, key: object, snapshot: Snapshot) -> None:
        with suppress(OSError, Error):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(self._path(key)) as file:
                file.write(records.encode(snapshot).encode())

    def trim(self) -> None:
        """Remove the oldest results beyond the limit."""
        with suppress(OSError):
            entries = [(path.stat(), path) for path in self.folder.glob("*.snapshot")]
            total = 0
            for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
                if (total := total + status.st_size) > _MOST_BYTES:
                    path.unlink()

    def _path(self, key: object) -> Path:
        digest = hashlib.sha256(ascii((code_digest(), key)).encode()).hexdigest()
        return self.folder / f"{digest}.snapshot"
