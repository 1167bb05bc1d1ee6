"""Arrays inside nested mappings, lists and tuples, each under a name such as x['w'][0]."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

Visit = Callable[[str, Any], Any]
MapLeaves = Callable[[Visit, Any, str], Any]


def map_leaves(visit: Visit, tree: Any, name: str) -> Any:
    """Return `tree` with each leaf replaced by visit(name, leaf). Unchanged parts are shared."""
    if isinstance(tree, Mapping):
        old, label = dict(tree), "{}[{!r}]"
    elif isinstance(tree, list | tuple):
        old, label = dict(enumerate(tree)), "{}[{}]"
    elif is_dataclass(tree) and not isinstance(tree, type):
        old, label = {f.name: getattr(tree, f.name) for f in fields(tree) if f.init}, "{}.{}"
    else:
        return visit(name, tree)
    new = {key: map_leaves(visit, value, label.format(name, key)) for key, value in old.items()}
    if all(new[key] is old[key] for key in old):
        return tree
    if isinstance(tree, Mapping):
        return new
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", list if isinstance(tree, list) else tuple)(new.values())
    return replace(tree, **new)


def leaves(tree: Any, name: str, walk: MapLeaves = map_leaves) -> dict[str, Any]:
    found: dict[str, Any] = {}
    walk(found.setdefault, tree, name)
    return found
