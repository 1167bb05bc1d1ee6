"""Reading a pickle without running it.

`pickle` itself imports and calls whatever a file names, and even a restricted unpickler can be
made to hang or to allocate gigabytes. Here the operations only build inert records.
"""

import pickletools
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any, BinaryIO

from nnvitals.sources import limits
from nnvitals.sources.storage.files import read_exactly

_LONGEST_KEPT = 4096  # longer text and bytes are never a name that matters
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
# Operations that push their own argument: numbers, text and bytes.
_LITERALS = {
    op.name
    for op in pickletools.opcodes
    if op.arg and not op.stack_before and op.stack_after not in ([], [pickletools.anyobject])
}


@dataclass(eq=False, repr=False, slots=True)
class Call:
    """What a pickle asks to have imported (no arguments), or called and then filled in."""

    name: str
    args: tuple[Any, ...] = ()
    state: Any = None
    items: dict[Any, Any] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return self.name.rpartition(".")[2]


PERSISTENT = "persistent id"


def parse_pickle(
    stream: BinaryIO, references: list[Any] | None = None, max_steps: int = limits.HEADER_STEPS
) -> Any:
    """Return the next pickle of the stream, as plain containers, plain values and Calls.

    Its references to data outside itself are also added to `references`.
    """
    stack: list[Any] = []
    marked: list[list[Any]] = []
    memo: dict[Any, Any] = {}
    source = SimpleNamespace(
        read=partial(read_exactly, stream), readline=partial(stream.readline, _LONGEST_KEPT)
    )
    for step, (op, arg, _) in enumerate(pickletools.genops(source)):  # type: ignore[arg-type]
        name = op.name
        if step > max_steps:
            limits.check(step, max_steps, "operations in its pickle")
        if name in _LITERALS:
            long = isinstance(arg, str | bytes | bytearray) and len(arg) > _LONGEST_KEPT
            stack.append(None if long else arg)
        elif name == "MEMOIZE":
            memo[len(memo)] = stack[-1]
        elif name.endswith("PUT"):
            memo[_key(arg)] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[arg])
        elif name == "BINPERSID":
            if references is not None:
                references.append(stack[-1])
            stack.append(Call(PERSISTENT, (stack.pop(),)))
        elif name == "MARK":
            marked.append(stack)
            stack = []
        elif pickletools.markobject in op.stack_before:
            group, stack = stack, marked.pop()
            _apply_to_group(name, stack, group, arg)
        else:
            _apply(name, stack, arg)
    return stack.pop()


def as_text(value: object) -> str:
    """Check that a value is text before it is used as a key: see `_key`."""
    if not isinstance(value, str):
        raise ValueError("a name is malformed")
    return value


def _apply(name: str, stack: list[Any], arg: Any) -> None:
    match name:
        case _ if name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        case _ if name in _TUPLES:
            stack.append(tuple(_pop(stack, _TUPLES[name])))
        case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
            called, args, *_ = _pop(stack, 3 if name == "NEWOBJ_EX" else 2)
            stack.append(Call(called.name, args if isinstance(args, tuple) else ()))
        case "EMPTY_DICT":
            stack.append({})
        case "EMPTY_LIST" | "EMPTY_SET":
            stack.append([])
        case "GLOBAL":
            stack.append(Call(arg.replace(" ", ".")))
        case "STACK_GLOBAL":
            stack.append(Call(".".join(_pop(stack, 2))))
        case "BUILD":
            state = stack.pop()
            stack[-1].state = state
        case "SETITEM" | "APPEND":
            _apply_to_group(name + "S", stack, _pop(stack, 2 if name == "SETITEM" else 1), arg)
        case "POP":
            stack.pop()
        case "DUP":
            stack.append(stack[-1])
        case "EXT1" | "EXT2" | "EXT4" | "PERSID" | "NEXT_BUFFER":
            stack.append(Call(name))


def _apply_to_group(name: str, stack: list[Any], group: list[Any], arg: Any) -> None:
    """Apply an operation that takes everything since the last mark."""
    match name:
        case "TUPLE" | "FROZENSET":
            stack.append(tuple(group))
        case "LIST":
            stack.append(group)
        case "DICT" | "SETITEMS":
            if name == "DICT":
                stack.append({})
            target = stack[-1].items if isinstance(stack[-1], Call) else stack[-1]
            target.update(zip(map(_key, group[::2]), group[1::2], strict=True))
        case "APPENDS" | "ADDITEMS" if isinstance(stack[-1], Call):
            stack[-1].items.update(enumerate(group, len(stack[-1].items)))
        case "APPENDS" | "ADDITEMS":
            stack[-1].extend(group)
        case "INST":
            stack.append(Call(arg.replace(" ", "."), tuple(group)))
        case "OBJ":
            stack.append(Call(group[0].name, tuple(group[1:])))


def _pop(stack: list[Any], count: int) -> list[Any]:
    return [stack.pop() for _ in range(count)][::-1]


def _key(value: Any) -> Any:
    """Wrap a key that could take for ever to hash, such as a tuple of tuples of tuples."""
    if isinstance(value, str | Call) or (isinstance(value, int) and value.bit_length() < 60):
        return value
    return Call("key", (value,))
