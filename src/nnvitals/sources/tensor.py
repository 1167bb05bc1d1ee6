"""What a container says about its tensors, before any of their values are read."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

Role = Literal["dense", "conv", "recurrent", "embedding", "head", "router"]


class Reader(Protocol):
    def rows(self, start: int, stop: int) -> NDArray[Any]:
        """Return tensor[start:stop], not to be written to. bfloat16 may come as uint16 bits."""


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...] = ()
    dtype: str = ""  # spelled as NumPy and torch do
    reader: Reader | None = None
    storage: Hashable | None = None  # equal for tensors that are the same memory
    role: Role | None = None  # where the container knows it, as a live model does
    buffer: bool = False  # known not to be a parameter
    problem: str | None = None  # why the container cannot supply its values as they are meant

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


@dataclass(frozen=True)
class Listing:
    source: str
    tensors: list[Tensor]
    notes: tuple[str, ...] = ()  # choices made in reading that the user should know of
