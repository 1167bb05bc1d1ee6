"""The finished jobs of a long run, on disk, so that the same command can resume it."""

import copyreg
import hashlib
import json
import os
import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Generic

from nnvitals import records
from nnvitals.analysis.scheduling.jobs import Result
from nnvitals.analysis.store import FileState, code_digest, file_states, store_folder
from nnvitals.errors import InputError

_SHORT_SECONDS = 2
_KEPT_SECONDS = 30 * 24 * 3600

_undelivered: ContextVar[list[Path] | None] = ContextVar("undelivered", default=None)


class Journal(Generic[Result]):
    """One line for each job. Whatever goes wrong here, such as a full disk, only costs time."""

    def __init__(self, kind: type[Result], work: object) -> None:
        """`work` is all that the results depend on, with the paths of the files that they read."""
        self._kind, self._started = kind, time.monotonic()
        digest, self._states = _digest(work)
        self._path = store_folder("runs") / f"{digest}.jsonl"
        self._unwritten: list[tuple[int, Result]] = []
        self._written = False

    def read(self) -> dict[int, Result]:
        found = {}
        with suppress(OSError), self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError, RecursionError):  # cut short by a kill
                    number, parsed = json.loads(line)
                    found[number] = records.build(self._kind, parsed)
        return found

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Write what is left when the block ends. If it is cut short, say what was kept."""
        try:
            yield
        except BaseException as error:
            self._flush()
            if self._written:
                error.add_note("The finished layers are kept. Run it again to go on from there.")
            raise
        self._flush()

    def add(self, number: int, result: Result) -> None:
        self._unwritten.append((number, result))
        self._flush()

    def _flush(self) -> None:
        if not self._unwritten or time.monotonic() - self._started < _SHORT_SECONDS:
            return
        with suppress(OSError, ValueError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._path.open("a", encoding="ascii") as file:
                # Each entry starts a line, so that none is joined to a broken one.
                file.writelines("\n" + records.encode(entry) for entry in self._unwritten)
            self._unwritten.clear()
            self._written = True

    def check_files(self) -> None:
        """Refuse results that may mix two versions of a file."""
        for path, before in self._states.items():
            # The last item of a state changes with a mere link or permission too.
            if [state[:-1] for state in before] != [state[:-1] for state in _states(path)]:
                _remove(self._path)
                raise InputError(
                    f"{path} was changed or removed while it was being read. "
                    "Analyse a copy that nothing writes to."
                )

    def close(self) -> None:
        """The run is complete."""
        if (undelivered := _undelivered.get()) is None:
            _remove(self._path)
        else:
            undelivered.append(self._path)


@contextmanager
def kept_until_delivered() -> Iterator[None]:
    """Keep the journals of runs within this block unless all of it, saving included, succeeds."""
    paths: list[Path] = []
    token = _undelivered.set(paths)
    try:
        yield
    finally:
        _undelivered.reset(token)
    for path in paths:
        _remove(path)


def _remove(path: Path) -> None:
    """Those of runs that were abandoned long ago go too, and the folders if that empties them."""
    with suppress(OSError):
        path.unlink(missing_ok=True)
        for other in path.parent.glob("*.jsonl"):
            if time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                other.unlink()
        path.parent.rmdir()
        path.parent.parent.rmdir()


def _digest(work: object) -> tuple[str, dict[Path, list[FileState]]]:
    """Pickling visits every record. It is only hashed, with each path's files as they are now."""
    states: dict[Path, list[FileState]] = {}

    def with_state(path: Path) -> tuple[Any, ...]:
        return str, (repr(states.get(path) or states.setdefault(path, _states(path))),)

    digest = hashlib.sha256(os.fsencode(code_digest()))
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update))
    pickler.dispatch_table = {**copyreg.dispatch_table, type(Path()): with_state}
    pickler.dump(work)
    return digest.hexdigest(), states


def _states(path: Path) -> list[FileState]:
    return file_states(path.rglob("*") if path.is_dir() else [path])
