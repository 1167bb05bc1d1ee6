"""Finding the same layer under two spellings. Position never decides."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import product
from typing import NamedTuple

from nnvitals.analysis.comparison.gguf_names import in_gguf_terms, is_gguf
from nnvitals.sources.tensor import Shape, some

Shapes = Mapping[str, Shape]

_FRAMEWORK = re.compile(r"^params\.|\.(weight|kernel|embedding)(:0)?(?=(\.\d+)*(:[\d,]+)?$)")
_PREFIX_PARTS, _PREFIXES_TRIED = 5, 12


class Matches(NamedTuple):
    before_of: dict[str, str]  # by the name after
    notes: list[str]
    gguf_side: str | None = None  # "before" or "after", if only that one has llama.cpp's names


def match_names(before: Shapes, after: Shapes, rename: Mapping[str, str] = {}) -> Matches:
    """`rename` replaces text in the names before. Shapes only help to choose a prefix."""
    old, new = {name: _renamed(name, rename) for name in before}, {name: name for name in after}
    gguf_side = None
    if is_gguf(old.values()) != is_gguf(after):
        gguf_side = "after" if is_gguf(after) else "before"
        if gguf_side == "after":
            old = in_gguf_terms(old, after)
        else:
            new = in_gguf_terms(new, old.values())
    old_by_key, new_by_key = _by_key(old), _by_key(new)
    same = {key: key for key in old_by_key.keys() & new_by_key.keys()}
    shifted, notes = _across_prefixes(
        {key: before[name] for key, name in old_by_key.items() if key not in same},
        {key: after[name] for key, name in new_by_key.items() if key not in same},
        len(same),
    )
    before_of = {new_by_key[b]: old_by_key[a] for a, b in (same | shifted).items()}
    return Matches(before_of, notes, gguf_side)


def _renamed(name: str, rename: Mapping[str, str]) -> str:
    """Replace each text once, and all in one pass, so that blocks can be renumbered."""
    unused = dict(rename)
    texts = sorted(rename, key=lambda old: (bool(old), -len(old)))  # "" adds a prefix
    return re.sub("|".join(map(re.escape, texts)), lambda old: unused.pop(old[0], old[0]), name)


def _by_key(spellings: Mapping[str, str]) -> dict[str, str]:
    """Index names without what each framework adds, unless two would then be alike."""
    keys = {
        name: re.sub(r"_(?=\d+\.)", ".", _FRAMEWORK.sub("", spelling.replace("/", ".")) + ".")[:-1]
        for name, spelling in spellings.items()
    }
    counts = Counter(keys.values())
    return {key if counts[key] == 1 else f"{name}\0": name for name, key in keys.items()}


def _across_prefixes(old: Shapes, new: Shapes, matched: int) -> tuple[dict[str, str], list[str]]:
    """Pair by the one exchange of prefixes that fits best, if it explains most of the pairs.

    A weaker one would take "pooler.dense" for "classifier.dense".
    """
    scores = {}
    old_groups, new_groups = _by_prefix(old), _by_prefix(new)
    for a, b in product(old_groups, new_groups):
        shared = old_groups[a] & new_groups[b]
        whole = 2 * len(old_groups[a]) > len(old) and 2 * len(new_groups[b]) > len(new)
        if len(shared) > matched and _differ(a, b) and (whole or not (a and b)):
            alike = sum(sorted(old[a + rest]) == sorted(new[b + rest]) for rest in shared)
            scores[a, b] = alike, len(shared)
    best = [prefixes for prefixes, score in scores.items() if score == max(scores.values())]
    described = [f"{a + '*'!r} with {b + '*'!r}" for a, b in best]
    if len(best) != 1:
        advice = f"Names could pair in several ways: {some(described)}. Choose one with --rename."
        return {}, [advice] if best else []
    [(a, b)] = best
    pairs = {a + rest: b + rest for rest in old_groups[a] & new_groups[b]}
    return pairs, [f"Paired {described[0]}."]


def _by_prefix(names: Collection[str]) -> dict[str, set[str]]:
    """Return what follows each of the commonest prefixes. A prefix stops short of an index."""
    groups = defaultdict(set, {"": set(names)})
    for name in names:
        parts = name.split(".")
        for depth in range(1, min(len(parts), _PREFIX_PARTS + 1)):
            if parts[depth - 1].isdigit() and depth > 1:
                break
            groups[".".join(parts[:depth]) + "."].add(".".join(parts[depth:]))
    return dict(sorted(groups.items(), key=lambda group: -len(group[1]))[:_PREFIXES_TRIED])


def _differ(a: str, b: str) -> bool:
    """Whether prefixes end differently, and by more than the number of a block."""
    last_a, last_b = (prefix[:-1].rpartition(".")[2] for prefix in (a, b))
    return last_a != last_b and re.sub(r"\d+", "0", last_a) != re.sub(r"\d+", "0", last_b)
