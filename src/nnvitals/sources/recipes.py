"""How a tensor is quantised, where its container says so and names do not."""

from typing import NamedTuple

from nnvitals.sources.tensor import Tensor

GGML = "ggml"  # blocks of the type that the tensor's dtype names


class Linear(NamedTuple):
    """(code - zero) * scale, for the whole tensor, along one axis, or in blocks along it."""

    scale: Tensor
    zero: Tensor | None
    axis: int
    block: int


class PackedRows(NamedTuple):
    """The same in blocks along each row, with codes and zero points packed into bytes."""

    scale: Tensor
    zero: Tensor | None
    bits: int
    rows: int
    columns: int
    block: int
