"""Choosing one set of weights in a training checkpoint, and unwrapping their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nnvitals.errors import InputError
from nnvitals.sources.tensor import OPTIMIZER_STATE, Listing, Tensor, renamed, some

# Where training code keeps the model, in order of preference.
_ROOTS = ("state_dict", "model_state_dict", "model_state", "model", "module", "net", "network")
_OPTIMIZER = re.compile(
    r"(^|\.)(\w+_)?(optim(i[sz]er)?s?|opt_states?)(_\w+|\d+)?\.|^opt\.(?!.*\.(weight|bias)$)"
)
# An average of the model is never inside one of its numbered blocks.
_EMA = re.compile(r"(?:[^\W\d]\w*\.)*?(?:(?:\w*_)?(?:ema|EMA)(?:[_\d]\w*)?|shadow_params)\.")
_WRAPPERS = re.compile(
    r"^((module|_orig_mod|_forward_module)\.)+|(?<=\.)_orig_mod\."
    r"|\b_(checkpoint|fsdp)_wrapped_module\."
)


def find_root(paths: Iterable[Sequence[str]]) -> str | None:
    """Return the entry of a nested checkpoint that holds the model, given each tensor's keys."""
    tops = {path[0] for path in paths if len(path) > 1 and isinstance(path[0], str)}
    return next((root for root in _ROOTS if root in tops), None)


def select(listing: Listing, weights: str | None) -> Listing:
    """Set aside all but the ordinary weights, or those that `weights` names."""
    root = f"{listing.root}." if listing.root else ""
    tensors = [
        replace(t, aside=OPTIMIZER_STATE) if "opt" in t.name and _OPTIMIZER.search(t.name) else t
        for t in _with_averages_nested(listing.tensors, root)
    ]
    candidates = [tensor for tensor in tensors if not tensor.aside]
    averages = _averages(candidates)
    prefix = _asked_for(weights, root, averages, candidates) if weights else root

    def other_set(name: str) -> str | None:
        average = next((average for average in averages if name.startswith(average)), None)
        if average and not prefix.startswith(average):
            return f"EMA weights: choose them with --weights {average[:-1]}"
        if not name.startswith(prefix):
            return f"outside {prefix[:-1]!r}, the weights under analysis: see --weights"
        return None

    tensors = [
        replace(t, aside=reason) if not t.aside and (reason := other_set(t.name)) else t
        for t in tensors
    ]
    inner = iter(_unwrapped([t.name.removeprefix(prefix) for t in tensors if not t.aside]))
    names = [t.name if t.aside else next(inner) for t in tensors]
    if len(set(names)) == len(names):
        tensors = [tensor.named(name) for tensor, name in zip(tensors, names, strict=True)]
    chosen = replace(listing, tensors=tensors)
    if prefix:
        chosen = replace(chosen, config=lambda name: listing.config(prefix + name))
        chosen = chosen.noting(f"The weights are those under {prefix[:-1]!r}.")
    return chosen


def _with_averages_nested(tensors: list[Tensor], root: str) -> list[Tensor]:
    """OpenMMLab keeps the average of "a.b" as a buffer "ema_a_b". Call it "ema.a.b"."""
    if not any(tensor.name.startswith(f"{root}ema_") for tensor in tensors):
        return tensors
    inner = [tensor.name.removeprefix(root) for tensor in tensors]
    nested = {f"{root}ema_{name.replace('.', '_')}": f"{root}ema.{name}" for name in inner}
    return renamed(tensors, [nested.get(tensor.name, tensor.name) for tensor in tensors])


def _unwrapped(names: list[str]) -> list[str]:
    names = [_WRAPPERS.sub("", name) for name in names]
    # "generator.module.x" is DataParallel's doing only if all of "generator" is within "module".
    parts = [name.partition(".") for name in names]
    bare = {top for top, _, rest in parts if not rest.startswith("module.")}
    return [
        top + dot + (rest if top in bare else rest[len("module.") :]) for top, dot, rest in parts
    ]


def _averages(tensors: list[Tensor]) -> list[str]:
    """Return the prefixes of the moving averages: named so, and shaped like other weights."""
    counters = [f"{t.module}." for t in tensors if t.leaf == "n_averaged" and t.module]
    shapes = defaultdict[str, Counter[tuple[int, ...]]](Counter)
    for tensor in tensors:
        if len(tensor.shape) > 1:
            match = _EMA.match(tensor.name)
            prefix = match[0] if match else next(filter(tensor.name.startswith, counters), "")
            shapes[prefix][tensor.shape] += 1
    ordinary = shapes.pop("", Counter())
    return [prefix for prefix, copy in shapes.items() if copy <= ordinary]


def _asked_for(weights: str, root: str, averages: list[str], tensors: list[Tensor]) -> str:
    if weights.lower() == "ema" and len(averages) == 1:
        return averages[0]
    for prefix in f"{weights}.", f"{root}{weights}.":
        if any(tensor.name.startswith(prefix) for tensor in tensors):
            return prefix
    tops = {tensor.name.partition(".")[0] for tensor in tensors if "." in tensor.name}
    choices = [*(average[:-1] for average in averages), *sorted(tops)]
    raise InputError(
        f"there is no single set of weights called {weights!r}. Leave the option out"
        + (f", or choose from: {some(list(dict.fromkeys(choices)), 8)}." if choices else ".")
    )
