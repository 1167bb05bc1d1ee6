"""Finding a run's checkpoints, and the step of each."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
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
_NOT_A_STEP = re.compile(
    r"\d+\.\d+(e-?\d+)?|\d+e-\d+|(?<![a-z])(b?fp?|int|seed|rank|v)[-_=]?\d+"
    # A score's decimal point may be spelled otherwise: acc_91_5.
    r"|(?<![a-z])(val)?(acc(uracy)?|loss|auc|bleu|ppl|psnr|m?iou|dice|wer)[-_=]?\d+[_p]\d+(?![.\d])"
)
_NUMBER = r"(\d{1,18})"
_SCALED = re.compile(r"(\d{1,9}(?:\.\d+)?)([kmb])(?![a-z\d])")
_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9}
_EMA = re.compile(r"(?<![a-z])ema")
_AT_THE_END = re.compile(r"last|latest|final|best")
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
    elif isinstance(given, Iterable) and not _is_one_model(given) and (sources := list(given)):
        return _listed(sources)
    raise InputTypeError(
        "track takes a run's folder, a list of checkpoints, or a mapping of whole steps to "
        f"checkpoints, with at least one in it; got {given!r:.60}."
    )


def _is_one_model(given: object) -> bool:
    return is_array(given) or hasattr(given, "state_dict")  # a Sequential iterates over its layers


def _listed(sources: list[object]) -> Run:
    paths = [Path(one).parts for one in sources if isinstance(one, str | os.PathLike)]
    if len(paths) == len(sources):
        # The last part of each path, then each earlier one: checkpoint-5/model.bin.
        levels = list(zip(*map(reversed, paths), strict=False))
        for names in levels:
            found = [one for one in _numbered(names) if one]
            if len({one.unit for one in found}) == 1 and len(set(found)) == len(names):
                entries = [Entry(n.step, one) for n, one in zip(found, sources, strict=True)]
                return Run("checkpoints", sorted(entries, key=lambda one: one.step), [], [])
        # Only within one folder, since the stages of a run may each count from 0.
        for depth, names in enumerate(levels, 1):
            if len({path[:-depth] for path in paths}) == 1 and _out_of_order(names):
                return _by_step("checkpoints", sources, names)
    note = "Not every checkpoint is named for a step of its own, so they count in the order given."
    return Run("checkpoints", [Entry(*one) for one in enumerate(sources)], [], [note])


def _out_of_order(names: Sequence[str]) -> bool:
    """Whether the names contradict the order given, as those from a shell's * do."""
    numbered = _numbered(names)
    steps = [
        found.step if found else math.inf
        for name, found in zip(names, numbered, strict=True)
        if found or _AT_THE_END.search(name.lower())
    ]
    found = set(filter(None, numbered))
    return len(found) > 1 and len({one.unit for one in found}) == 1 and steps != sorted(steps)


def _in_folder(folder: Path) -> Run:
    with storage_errors(f"read {folder}"):
        if folder.is_file():
            raise InputError(f"{folder} is one file. Give its run's folder, or several files.")
        paths = _candidates(folder)
        if not any(_numbered([path.name for path in paths])) and (folder / "checkpoints").is_dir():
            paths = _candidates(folder / "checkpoints")
    unfinished = [PassedOver(source=str(p), reason=UNFINISHED) for p in paths if _is_temporary(p)]
    paths = [path for path in paths if not _is_temporary(path)]
    numbered = zip(paths, _numbered([path.name for path in paths]), strict=True)
    paths = [path for path, found in numbered if found or path.is_file() or _holds_weights(path)]
    run = _by_step(str(folder), paths, [path.name for path in paths])
    if not run.entries:
        raise NotFoundError(
            f"{folder} holds no checkpoint named for its step, such as checkpoint-500 or "
            "step_500.pt. Give the folder that holds them, or list them in order."
        )
    return run._replace(passed_over=[*unfinished, *run.passed_over])


def _by_step(run: str, sources: Sequence[object], names: Sequence[str]) -> Run:
    """Of rival series, such as model_5.pt and ema_5.pt, follow only the main one."""
    series, reasons = defaultdict(list), {}
    for index, found in enumerate(_numbered(names)):
        if found:
            series[_series(names[index])].append((index, found))
        else:
            reasons[index] = "its name gives no step"

    def precedence(key: str) -> tuple[float, bool, int]:
        is_ema = bool(_EMA.search(key))  # it may be a save ahead
        return -len(series[key]) / (2 if is_ema else 1), is_ema, len(key)

    chosen: dict[int, int] = {}
    unit = None
    for key in sorted(series, key=precedence):
        rival = next((chosen[one.step] for _, one in series[key] if one.step in chosen), None)
        if not _labelled(names[series[key][0][0]]):  # a bare number may count anything
            rival = next(iter(chosen.values()), None)
        for index, found in series[key]:
            if found.unit != (unit := unit or found.unit):
                reasons[index] = f"it counts {found.unit}s, and the others {unit}s"
            elif found.step in chosen:
                reasons[index] = f"{names[chosen[found.step]]} has the same step"
            elif rival is not None:
                reasons[index] = f"it is of another series than {names[rival]}"
            else:
                chosen[found.step] = index
    return Run(
        run,
        [Entry(step, sources[index]) for step, index in sorted(chosen.items())],
        [PassedOver(source=str(sources[i]), reason=reason) for i, reason in reasons.items()],
        ["The steps are epochs."] if unit == "epoch" else [],
    )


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
    name = _SCALED.sub(lambda n: str(round(float(n[1]) * _SCALES[n[2]])), name.removesuffix(suffix))
    return _NOT_A_STEP.sub("#", name)


def _series(name: str) -> str:
    return re.sub(_NUMBER, "#", _stem(name))


def _numbered(names: Sequence[str]) -> list[_Numbered | None]:
    """Take the number that is labelled as a step or an epoch, or else the one that counts."""
    numbers = {name: tuple(map(int, re.findall(_NUMBER, _stem(name)))) for name in names}
    series = defaultdict(list)
    for name in names:
        series[_series(name)].append(numbers[name])
    counting = {key: _counting_column(rows) for key, rows in series.items()}
    labels = {name: _labelled(name) for name in names}
    both = sorted((one["epoch"], one["step"]) for one in labels.values() if len(one) == 2)
    # Steps that start again in each epoch give no order.
    units = ["epoch"] if any(a[1] > b[1] for a, b in pairwise(both)) else list(_UNITS)

    def numbered(name: str) -> _Numbered | None:
        for unit in units:
            if unit in labels[name]:
                return _Numbered(labels[name][unit], unit)
        if not numbers[name] or (len(series[_series(name)]) == 1 and not _ends_in_step(name)):
            return None
        return _Numbered(numbers[name][counting[_series(name)]], "step")

    return list(map(numbered, names))


def _labelled(name: str) -> dict[str, int]:
    found, stem = {}, _stem(name)
    for unit, labels in _UNITS.items():
        before, after = rf"(?<![a-z])(?:global)?(?:{labels})[-_=]?", rf"[-_]?(?:{labels})\b"
        if match := re.search(before + _NUMBER, stem) or re.search(_NUMBER + after, stem):
            found[unit] = int(match[1])
    return found


def _counting_column(rows: list[tuple[int, ...]]) -> int:
    """The first number that rises from each name to the next, or else the first that varies."""
    columns = list(enumerate(zip(*sorted(rows), strict=True)))
    varying = [(i, seen) for i, seen in columns if len(set(seen)) > 1]
    rising = [(i, seen) for i, seen in varying if all(a < b for a, b in pairwise(seen))]
    return next((i for i, _ in rising or varying), -1)


def _ends_in_step(name: str) -> bool:
    """A lone name must, which resnet50_best and llama-7b do not."""
    is_size = re.search(r"\d[mb](\.[a-z]+)*$", name.lower())
    return not is_size and bool(re.search(r"(^|[-_=.@])\d+([-_]#)*$", _stem(name)))
