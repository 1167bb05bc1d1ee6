"""What a container says about its tensors, before any of their values are read."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from nnvitals.terminal import first_of

Role = Literal["dense", "conv", "recurrent", "embedding", "head", "router"]
Shape = tuple[int, ...]
Config = Mapping[str, Any]

OPTIMIZER_STATE = "optimizer state"
CONSUMED = "scale, factor or other part of a decoded layer"


class Reader(Protocol):
    def rows(self, start: int, stop: int) -> NDArray[Any]:
        """Return tensor[start:stop], not to be written to. A scalar counts as one row.

        Floats that NumPy lacks, such as bfloat16, may come as the unsigned integers of their bits.
        """


class Unreadable:
    """Stands in where a tensor has no values to read."""

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        raise ValueError("its values are not available")


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape = ()
    dtype: str = ""  # as stored; spelled as NumPy and torch do
    reader: Reader = Unreadable()  # noqa: RUF009 (it has no state)
    stored_as: str | None = None  # the name in the source, if it is not `name`
    storage: Hashable | None = None  # equal for tensors that are the same memory
    scattered: bool = False  # a few rows cost as much to read as all of them

    # What the container knows beyond names and shapes.
    role: Role | None = None
    axes: str | None = None  # one letter for each axis: see layout/axes.py
    producer: Literal["torch", "mlx"] | None = None
    recipe: object = None  # for its decoder, where the container says how it is quantised
    buffer: bool = False  # known not to be a parameter

    # What decoding found.
    scheme: str | None = None
    rank: int | None = None  # of a low-rank product; `reader` then gives only this many rows

    # Reasons to skip it.
    problem: str | None = None  # a parameter whose values cannot be had as they are meant
    aside: str | None = None  # no parameter of the model under analysis

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def module(self) -> str:
        """The name up to its last dot."""
        return self.name.rpartition(".")[0]

    @property
    def leaf(self) -> str:
        """The name after its last dot."""
        return self.name.rpartition(".")[2]

    @property
    def ending(self) -> str:
        """The name's last two steps. Many tensors share them, so answers about them are cached."""
        return ".".join(self.name.rsplit(".", 2)[-2:])

    @property
    def stored_name(self) -> str:
        return self.name if self.stored_as is None else self.stored_as

    def sibling(self, leaf: str) -> str:
        """The name of another tensor of the same module."""
        return self.name.removesuffix(self.leaf) + leaf

    def named(self, name: str) -> "Tensor":
        return self if name == self.name else replace(self, name=name, stored_as=self.stored_name)


@dataclass(frozen=True)
class Listing:
    source: str
    tensors: list[Tensor]
    notes: tuple[str, ...] = ()  # choices made in reading that the user should know of
    root: str | None = None  # the entry of a training checkpoint that holds the model
    # These are fetched only if a step asks: the config.json for a tensor's name, and PEFT's.
    config: Callable[[str], Config] = lambda name: {}
    adapter_config: Callable[[], Config] = dict

    def noting(self, *notes: str) -> "Listing":
        return replace(self, notes=(*self.notes, *notes))


def renamed(tensors: Sequence[Tensor], names: Sequence[str]) -> list[Tensor]:
    """Give each tensor its new name, unless another tensor has or wants that name."""
    wanted, taken = Counter(names), {tensor.name for tensor in tensors}
    return [
        tensor.named(name) if wanted[name] == 1 and name not in taken else tensor
        for tensor, name in zip(tensors, names, strict=True)
    ]


def some(names: Sequence[str], limit: int = 4) -> str:
    """The first few names, for a message."""
    return first_of(names, limit)
