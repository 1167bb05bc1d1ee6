"""Writing a safetensors file a tensor at a time. The format's library needs them all at once."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnvitals.atomic import replacing
from nnvitals.errors import InputError, NotFoundError
from nnvitals.paths import user_path
from nnvitals.sources.containers.safetensors import DTYPES
from nnvitals.sources.decoding.numbers import Array
from nnvitals.sources.tensor import Tensor

_CODES = {name: (code, bits // 8) for code, (name, bits) in DTYPES.items() if bits >= 8}


@dataclass(frozen=True)
class Slot:
    """Where one tensor's bytes go. Any worker can fill it."""

    path: str
    offset: int

    def fill(self, values: Array) -> None:
        with Path(self.path).open("r+b") as file:
            file.seek(self.offset)
            file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


def check_output(output: str | os.PathLike[str]) -> Path:
    """Only a new file is ever written, so no input can be overwritten, under any of its names."""
    path = user_path(output)
    if path.suffix != ".safetensors":
        raise InputError(f"cannot write {output}: end its name in .safetensors.")
    if os.path.lexists(path):
        raise InputError(f"{output} exists, and weights are never overwritten. Choose a new name.")
    if not path.parent.is_dir():
        raise NotFoundError(f"cannot write {output}: create the folder {path.parent} first.")
    return path


@contextmanager
def writing(path: Path, tensors: Sequence[Tensor]) -> Iterator[dict[str, Slot]]:
    """Yield a slot for each tensor. The file appears once the block ends without an error."""
    for tensor in tensors:
        if tensor.dtype not in _CODES:
            raise InputError(f"safetensors cannot hold {tensor.name}, of type {tensor.dtype}.")
    producers = {tensor.producer for tensor in tensors}
    # Transformers needs this label, and the layout of a kernel depends on it.
    other_axes = any(tensor.axes or tensor.leaf == "kernel" for tensor in tensors)
    label = "mlx" if "mlx" in producers else "np" if other_axes else "pt"
    header: dict[str, object] = {"__metadata__": {"format": label}}
    starts, end = {}, 0
    for tensor in sorted(tensors, key=lambda tensor: -_CODES[tensor.dtype][1]):  # for alignment
        code, width = _CODES[tensor.dtype]
        starts[tensor.name], end = end, end + tensor.size * width
        offsets = [starts[tensor.name], end]
        header[tensor.name] = {"dtype": code, "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with replacing(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.flush()
        yield {name: Slot(file.name, 8 + len(text) + start) for name, start in starts.items()}
        check_output(path)
