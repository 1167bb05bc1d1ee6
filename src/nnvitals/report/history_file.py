"""A monitor's history: a header line, then one line of JSON for each snapshot.

The file only grows, so a kill can cost no more than the line being written.
"""

import json
import os
from pathlib import Path
from typing import Any

from nnvitals import records
from nnvitals.analysis.history.reading import Snapshot
from nnvitals.analysis.history.result import History, history_of
from nnvitals.analysis.tables import counted
from nnvitals.errors import InputError, storage_errors
from nnvitals.report.json_format import FORMAT_VERSION, check_version

_KIND = "monitor"
_LONGEST_HEADER = 1 << 16


def is_history_file(content: bytes) -> bool:
    return _header(content).get("kind") == _KIND


def start(path: Path) -> None:
    """Create the file, or check that the one there is a history to continue."""
    with storage_errors(f"write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab+") as file:
            file.seek(0)
            opening = file.read(_LONGEST_HEADER)
        if not opening:
            _append(path, {"format_version": FORMAT_VERSION, "kind": _KIND})
        elif (
            not is_history_file(opening) or _header(opening).get("format_version") != FORMAT_VERSION
        ):
            raise InputError(f"{path} exists, and is not a monitor's history. Choose another name.")


def append(path: Path, snapshot: Snapshot) -> None:
    start(path)  # it may have been cleared away since
    with storage_errors(f"write {path}"):
        _append(path, snapshot)


def _append(path: Path, record: object) -> None:
    with path.open("ab+") as file:
        file.seek(max(file.tell() - 1, 0))
        torn = file.read(1) not in (b"", b"\n")
        file.write(b"\n" * torn + records.encode(record).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def from_lines(content: bytes) -> History:
    check_version(_header(content))
    snapshots: list[Snapshot] = []
    torn = repeated = 0
    for line in filter(bytes.strip, content.splitlines()[1:]):
        try:
            parsed = json.loads(line)
        except (ValueError, RecursionError):
            torn += 1
        else:
            repeated += add_snapshot(snapshots, records.build(Snapshot, parsed))
    notes = [f"Left out {counted(torn, 'unfinished line')}."] if torn else []
    if repeated:
        notes += [f"Left out {counted(repeated, 'step')} from before the run went back in time."]
    return history_of(snapshots[-1].source if snapshots else "monitor", snapshots, notes)


def add_snapshot(snapshots: list[Snapshot], new: Snapshot) -> int:
    """A resumed run repeats steps: drop the abandoned ones, and return how many came later."""
    abandoned = 0
    while snapshots and snapshots[-1].step >= new.step:
        abandoned += snapshots.pop().step > new.step
    snapshots.append(new)
    return abandoned


def _header(content: bytes) -> dict[str, Any]:
    try:
        header = json.loads(content[:_LONGEST_HEADER].partition(b"\n")[0])
    except (ValueError, RecursionError):
        return {}
    return header if isinstance(header, dict) else {}
