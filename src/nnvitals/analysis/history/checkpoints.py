"""Finding a run's checkpoints, and the step of each."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

from nnvitals.analysis.history.result import PassedOver
from nnvitals.errors import InputError, InputTypeError, NotFoundError, storage_errors
from nnvitals.paths import user_path
from nnvitals.sources.containers.arrays import is_array
from nnvitals.sources.containers.formats import SUFFIXES
from nnvitals.sources.containers.shards import SHARD

UNFINISHED = "still being written"

_TEMPORARY = re.compile(r"(^|[-_.])(tmp|temp|part|partial|incomplete)($|[-_.\d])")
_NOT_WEIGHTS = re.compile(r"\.|(optim|sched|scaler|training_args|rng_state)")
# Decimals are losses and rates, and what follows these letters is a precision, a seed or a copy.
_NOT_A_STEP = re.compile(r"\d+\.\d+(e-?\d+)?|\d+e-\d+|(?<![a-z])(b?fp?|int|seed|rank|v)[-_=]?\d+")
_NUMBER = r"(\d{1,18})(k(?![a-z]))?"
_UNITS = {"step": r"steps?|iter(?:ation)?s?|updates?|ba|it", "epoch": r"epochs?|ep"}


class Entry(NamedTuple):
    step: int
    source: object


class Run(NamedTuple):
    name: str
    entries: list[Entry]  # in step order
    passed_over: list[PassedOver]
    notes: list[str]


class _Numbered(NamedTuple):
    step: int
    unit: str


def find_run(given: object) -> Run:
    if isinstance(given, str | os.PathLike):
        return _in_folder(user_path(given))
    if isinstance(given, Mapping):
        steps = [int(step) for step in given if isinstance(step, Integral)]
        if steps and len(steps) == len(given):
            return Run("checkpoints", [Entry(step, given[step]) for step in sorted(steps)], [], [])
    elif isinstance(given, Iterable) and not is_array(given) and (sources := list(given)):
        return _listed(sources)
    raise InputTypeError(
        "track takes a run's folder, a list of checkpoints, or a mapping of whole steps to "
        f"checkpoints, with at least one in it; got {given!r:.60}."
    )


def _listed(sources: list[object]) -> Run:
    names = [os.fsdecode(one) for one in sources if isinstance(one, str | os.PathLike)]
    if len(names) == len(sources):
        for numbered in _readings_of(names):
            found = [one for one in numbered if one]
            if len({one.unit for one in found}) == 1 and len(set(found)) == len(names):
                entries = [Entry(n.step, one) for n, one in zip(found, sources, strict=True)]
                return Run("checkpoints", sorted(entries, key=lambda one: one.step), [], [])
    note = "Not every checkpoint is named for a step of its own, so they count in the order given."
    return Run("checkpoints", [Entry(*one) for one in enumerate(sources)], [], [note])


def _readings_of(paths: list[str]) -> Iterable[list[_Numbered | None]]:
    """Number the paths by their last part, then by each earlier one: checkpoint-5/model.bin."""
    parts = [Path(path).parts for path in paths]
    for depth in range(1, min(map(len, parts)) + 1):
        yield _numbered([one[-depth] for one in parts])


def _in_folder(folder: Path) -> Run:
    with storage_errors(f"read {folder}"):
        if folder.is_file():
            raise InputError(f"{folder} is one file. Give its run's folder, or several files.")
        paths = _candidates(folder)
        if not any(_numbered([path.name for path in paths])) and (folder / "checkpoints").is_dir():
            paths = _candidates(folder / "checkpoints")
    passed = [PassedOver(source=str(p), reason=UNFINISHED) for p in paths if _is_temporary(p)]
    paths = [path for path in paths if not _is_temporary(path)]
    numbered = dict(zip(paths, _numbered([path.name for path in paths]), strict=True))

    # Of several kinds of file, such as model_5.pt and ema_5.pt, the main series takes the step.
    sizes = Counter(_series(path.name) for path in paths if numbered[path])
    paths.sort(key=lambda p: (-sizes[_series(p.name)], "ema" in p.name.lower(), len(p.name)))
    chosen: dict[int, Path] = {}
    unit = None
    for path in paths:
        if not (found := numbered[path]):
            reason = "its name gives no step" if path.is_file() or _holds_weights(path) else None
        elif found.unit != (unit := unit or found.unit):
            reason = f"it counts {found.unit}s, and the others {unit}s"
        elif chosen.setdefault(found.step, path) != path:
            reason = f"{chosen[found.step].name} has the same step"
        else:
            reason = None
        passed += [PassedOver(source=str(path), reason=reason)] if reason else []
    if not chosen:
        raise NotFoundError(
            f"{folder} holds no checkpoint named for its step, such as checkpoint-500 or "
            "step_500.pt. Give the folder that holds them, or list them in order."
        )
    notes = ["The steps are epochs."] if unit == "epoch" else []
    return Run(str(folder), [Entry(*item) for item in sorted(chosen.items())], passed, notes)


def _candidates(folder: Path) -> list[Path]:
    def may_hold_weights(path: Path) -> bool:
        if _NOT_WEIGHTS.match(path.name) or SHARD.fullmatch(path.name):
            return False
        return path.is_dir() or any(suffix in SUFFIXES for suffix in path.suffixes)

    return sorted(filter(may_hold_weights, folder.iterdir()))


def _is_temporary(path: Path) -> bool:
    """Whether it has a name that writers use until they finish, and not a run's "temp_0.7"."""
    name = _NOT_A_STEP.sub("", re.sub(r"temp[-_=]?\d+\.\d+", "", path.name.lower()))
    return bool(_TEMPORARY.search(name))


def _holds_weights(folder: Path) -> bool:
    return any(path.suffix in SUFFIXES for path in folder.glob("*"))


def _stem(name: str) -> str:
    name = name.lower()
    suffix = next(filter(name.endswith, SUFFIXES), "")
    return _NOT_A_STEP.sub("#", name.removesuffix(suffix))


def _series(name: str) -> str:
    return re.sub(_NUMBER, "#", _stem(name))


def _numbered(names: Sequence[str]) -> list[_Numbered | None]:
    """Take the number that is labelled as a step or an epoch, or else the first that varies."""
    numbers = {name: list(map(_value, re.findall(_NUMBER, _stem(name)))) for name in names}
    series: dict[str, list[list[int]]] = {}
    for name in names:
        series.setdefault(_series(name), []).append(numbers[name])
    varying = {
        key: next((i for i, seen in enumerate(zip(*rows, strict=True)) if len(set(seen)) > 1), -1)
        for key, rows in series.items()
    }

    def numbered(name: str) -> _Numbered | None:
        for unit, labels in _UNITS.items():
            before, after = rf"(?<![a-z])(?:global)?(?:{labels})[-_=]?", rf"[-_]?(?:{labels})\b"
            for pattern in before + _NUMBER, _NUMBER + after:
                if match := re.search(pattern, _stem(name)):
                    return _Numbered(_value(match.groups()), unit)
        if not numbers[name]:
            return None
        # A lone name must end in its number, which the 50 of resnet50_best does not.
        if len(series[_series(name)]) == 1 and not re.search(r"(^|[-_=.@])#$", _series(name)):
            return None
        return _Numbered(numbers[name][varying[_series(name)]], "step")

    return list(map(numbered, names))


def _value(groups: Sequence[str | None]) -> int:
    digits, thousands = groups
    return int(digits or 0) * (1000 if thousands else 1)
