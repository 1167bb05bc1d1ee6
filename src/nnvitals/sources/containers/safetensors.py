"""One safetensors file: an 8-byte length, a JSON header, then the tensors' bytes back to back.

The format's own library cannot give NumPy a range of rows of a bfloat16 tensor, and it maps the
whole file, so the header is read here.
"""

import json
import math
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.errors import InputError, storage_errors
from nnvitals.sources.tensor import Tensor

_MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_MAX_AXES = 32
_MAX_NAME_LENGTH = 1000

# Header code: our name and the bits in one element.
_DTYPES = {
    "BF16": ("bfloat16", 16),
    "BOOL": ("bool", 8),
    "C64": ("complex64", 64),
    "F8_E4M3": ("float8_e4m3fn", 8),
    "F8_E5M2": ("float8_e5m2", 8),
    **{f"F{bits}": (f"float{bits}", bits) for bits in (4, 16, 32, 64)},
    **{f"I{bits}": (f"int{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (f"uint{bits}", bits) for bits in (8, 16, 32, 64)},
}

_CONVERT = "Convert it to safetensors, or load it in Python and pass the weights to nv.analyze."
_FOREIGN = {
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to fetch the weights.",
    b"PK\x03\x04": f"a zip archive, such as a PyTorch checkpoint or .npz. {_CONVERT}",
    b"\x80\x02": f"a pickle, such as an old PyTorch checkpoint. {_CONVERT}",
    b"GGUF": f"GGUF. {_CONVERT}",
    b"\x93NUMPY": f"a .npy array. {_CONVERT}",
    b"\x89HDF": f"HDF5. {_CONVERT}",
    b"<": "a web page. Download the weights again, from the file's direct link.",
}


@dataclass(frozen=True)
class FileReader:
    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: str

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        dtype = np.dtype("uint16" if self.dtype == "bfloat16" else self.dtype).newbyteorder("<")
        rows = np.empty((stop - start, *self.shape[1:]), dtype)
        with self.path.open("rb") as file:
            file.seek(self.offset + start * rows[0].nbytes)
            if file.readinto(rows.data) != rows.nbytes:
                raise InputError("the file was cut short while it was being read")
        return rows


def list_file(path: Path) -> list[Tensor]:
    with storage_errors(f"read {path}"):
        header, data_start, file_size = _read_header(path)
    metadata = header.pop("__metadata__", None)
    from_mlx = isinstance(metadata, dict) and metadata.get("format") == "mlx"

    tensors, ranges = [], []
    for name, entry in header.items():
        dtype, shape, begin, end = _parse_entry(path, name, entry)
        reader = FileReader(path.absolute(), data_start + begin, shape, dtype)
        channels_last = from_mlx and len(shape) > 2
        problem = "MLX orders these axes differently from torch" if channels_last else None
        tensors.append(Tensor(name, shape, dtype, reader, problem=problem))
        ranges.append((begin, end))
    _check_ranges(path, ranges, file_size - data_start)
    return tensors


def _read_header(path: Path) -> tuple[dict[str, Any], int, int]:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not a regular file. Save the checkpoint to disk first.")
    if status.st_size == 0:
        raise InputError(f"{path} is empty (0 bytes). Download or save it again.")
    with path.open("rb") as file:
        opening = file.read(32)
        length = int.from_bytes(opening[:8], "little")
        if not opening[8:].lstrip().startswith(b"{") or length > _MAX_HEADER_BYTES:
            known = (what for magic, what in _FOREIGN.items() if opening.startswith(magic))
            what = next(known, f"in another format, or damaged. {_CONVERT}")
            raise InputError(f"{path} is not a safetensors file: it is {what}")
        if 8 + length > status.st_size:
            raise _truncated(path, 8 + length - status.st_size)
        file.seek(8)
        try:
            return json.loads(file.read(length)), 8 + length, status.st_size
        except (ValueError, RecursionError) as error:
            raise _damaged(path, "its header is not valid JSON") from error


def _parse_entry(path: Path, name: str, entry: object) -> tuple[str, tuple[int, ...], int, int]:
    if len(name) > _MAX_NAME_LENGTH:
        raise InputError(
            f"{path} has a tensor name of over {_MAX_NAME_LENGTH} characters. Shorten it."
        )
    match entry:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [begin, end]} if (
            len(shape) <= _MAX_AXES
            and all(type(n) is int and 0 <= n < 2**63 for n in (*shape, begin, end))
            and begin <= end
        ):
            # A type that is newer than this table is listed, so that it is skipped by name.
            dtype, bits = _DTYPES.get(code, (f"type {code}", None))
            if bits and math.prod(shape) * bits != 8 * (end - begin):
                raise _damaged(path, f"the shape of {name!r} does not match its length in bytes")
            return dtype, tuple(shape), begin, end
    raise _damaged(path, f"the header's entry for {name!r} is malformed")


def _check_ranges(path: Path, ranges: list[tuple[int, int]], available: int) -> None:
    position = 0
    for begin, end in sorted(ranges):
        if begin != position:
            raise _damaged(path, "its tensors overlap or leave gaps")
        position = end
    if position > available:
        raise _truncated(path, position - available)
    if position < available:
        raise _damaged(path, f"{available - position:,} bytes belong to no tensor")


def _truncated(path: Path, missing: int) -> InputError:
    return InputError(
        f"{path} is truncated: at least {missing:,} bytes are missing. Download or save it again."
    )


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged: {cause}. Download or save it again.")
