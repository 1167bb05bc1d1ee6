"""Finding and naming the tensors in what `torch.save` pickled."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from nnvitals.sources import limits
from nnvitals.sources.containers.pickles import PERSISTENT, Call

_WIDEST = 2 * limits.TENSORS
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")
_ARRAYS = ("_reconstruct", "_frombuffer", "_reconstruct_array")  # NumPy's and JAX's


class Found(NamedTuple):
    path: tuple[str, ...]
    call: Any  # what would rebuild the tensor
    owner: str  # the class of the module that holds it, if a whole module was saved
    buffer: bool
    in_optimizer: bool
    in_top_module: bool  # the file is one whole module


def find_tensors(root: Any) -> list[Found]:
    """Return every tensor, in the order of saving.

    The search is breadth first and enters each container once, so that an object which is
    reachable twice, or from itself, gets its shortest name.
    """
    whole = _is_module(root) or (isinstance(root, Call) and root.name.startswith("__torch__"))
    found: list[tuple[tuple[int, ...], Found]] = []
    queue = deque[tuple[tuple[int, ...], Found]]([((), Found((), root, "", False, False, whole))])
    seen = set[int]()
    while queue:
        order, place = queue.popleft()
        node = place.call
        if _is_tensor(node):
            found.append((order, place))
            limits.check(len(found), limits.TENSORS, "tensors")
        elif id(node) not in seen:
            seen.add(id(node))
            limits.check(len(order), limits.NESTING, "levels of nesting")
            deeper = (c for c in _children(node) if isinstance(c[1], (Call, dict, list, tuple)))
            children = list(islice(deeper, _WIDEST + 1))
            limits.check(len(queue) + len(children), _WIDEST, "tensors and containers")
            optimizer = place.in_optimizer or {"state", "param_groups"} <= {c[0] for c in children}
            owner = node.kind if isinstance(node, Call) else ""
            for i, (key, child, buffer) in enumerate(children):
                inner = Found((*place.path, key), child, owner, buffer, optimizer, whole)
                queue.append(((*order, i), inner))
    return [place for _, place in sorted(found, key=lambda pair: pair[0])]


def _is_tensor(node: Any) -> bool:
    if not isinstance(node, Call) or not node.args:
        return False
    rebuilt = node.name.startswith("torch.") and node.kind.startswith("_rebuild_")
    return rebuilt or (node.name.startswith(("numpy.", "jax.")) and node.kind in _ARRAYS)


def _is_module(node: Any) -> bool:
    return isinstance(node, Call) and isinstance(node.state, dict) and "_parameters" in node.state


def _children(node: Any) -> Iterator[tuple[str, Any, bool]]:
    """Yield the key and value of each child, and whether it is known to be no parameter."""
    if _is_module(node):
        state = node.state
        for part in _MODULE_PARTS:
            for key, value in entries(state.get(part)):
                # Frozen layers may keep their weight in a buffer.
                yield key, value, part == "_buffers" and key != "weight"
        for key, value in entries(state):
            if key not in _MODULE_PARTS and _is_tensor(value):
                yield key, value, True
    else:
        for key, value in entries(node):
            yield key, value, False


def entries(node: Any) -> Iterator[tuple[str, Any]]:
    """Yield what a container or an object holds, with a key for each."""
    if isinstance(node, dict):
        for i, (key, value) in enumerate(node.items()):
            yield str(i if isinstance(key, Call) else key), value
    elif isinstance(node, list | tuple):
        yield from zip(map(str, range(len(node))), node, strict=True)
    elif isinstance(node, Call) and node.name != PERSISTENT:
        match node.args:
            case [list(pairs)] if node.kind == "OrderedDict":  # as Python 2 saved it
                yield from ((key, value) for key, value in pairs if isinstance(key, str))
            case args:
                yield from entries(args)
        yield from entries(node.items)
        yield from entries(node.state if isinstance(node.state, dict) else {"state": node.state})
