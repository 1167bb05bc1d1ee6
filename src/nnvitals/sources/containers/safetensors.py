"""One safetensors file: an 8-byte length, a JSON header, then the tensors' bytes back to back.

The format's own library cannot give NumPy a range of rows of a bfloat16 tensor, and it maps the
whole file, so the header is read here.
"""

import json
import math
from dataclasses import replace
from typing import Any, Literal

from nnvitals.sources import limits
from nnvitals.sources.storage.files import File, Folder, check_range
from nnvitals.sources.storage.strided import stored_tensor
from nnvitals.sources.tensor import Listing, Shape

# Header code: our name and the bits in one element.
DTYPES = {
    "BF16": ("bfloat16", 16),
    "BOOL": ("bool", 8),
    "C64": ("complex64", 64),
    "F8_E4M3": ("float8_e4m3fn", 8),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 8),
    "F8_E5M2": ("float8_e5m2", 8),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 8),
    "F8_E8M0": ("float8_e8m0fnu", 8),
    **{f"F{bits}": (f"float{bits}", bits) for bits in (4, 16, 32, 64)},
    **{f"I{bits}": (f"int{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (f"uint{bits}", bits) for bits in (8, 16, 32, 64)},
}
_PRODUCERS: dict[str, Literal["torch", "mlx"]] = {"pt": "torch", "mlx": "mlx"}


def list_tensors(file: File, folder: Folder) -> Listing:
    header, data_start = _read_header(file)
    metadata = header.pop("__metadata__", None)
    producer = _PRODUCERS.get(str(metadata.get("format"))) if isinstance(metadata, dict) else None
    entries = {name: _parse_entry(name, entry) for name, entry in header.items()}
    _check_ranges(file, data_start, [(begin, end) for _, _, begin, end in entries.values()])
    tensors = [
        stored_tensor(name, shape, dtype, file, data_start + begin)
        for name, (dtype, shape, begin, _) in entries.items()
    ]
    # Only the order of a kernel's axes depends on who wrote it.
    tensors = [replace(t, producer=producer) if len(t.shape) > 2 else t for t in tensors]
    return Listing(file.label, tensors)


def _read_header(file: File) -> tuple[dict[str, Any], int]:
    length = int.from_bytes(file.read(0, 8).tobytes(), "little")
    limits.check(length, limits.HEADER_BYTES, "bytes in its header")
    check_range(file, 8, length)
    text = file.read(8, length).tobytes()
    limits.check(text.count(b'"data_offsets"'), limits.TENSORS, "tensors")
    try:
        return limits.parse_json(text), 8 + length
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise ValueError("its header is not valid JSON") from error


def _parse_entry(name: str, entry: object) -> tuple[str, Shape, int, int]:
    match entry:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [begin, end]} if (
            len(shape) <= limits.AXES
            and all(type(n) is int and 0 <= n < 2**63 for n in (*shape, begin, end))
            and begin <= end
        ):
            # A type that is newer than this table is listed, so that it is skipped by name.
            dtype, bits = DTYPES.get(code, (f"type {code}", None))
            if bits and math.prod(shape) * bits != 8 * (end - begin):
                raise ValueError(f"the shape of {name!r} does not match its length in bytes")
            return dtype, tuple(shape), begin, end
    raise ValueError(f"the header's entry for {name!r} is malformed")


def _check_ranges(file: File, data_start: int, ranges: list[tuple[int, int]]) -> None:
    position = 0
    for begin, end in sorted(ranges):
        if begin != position:
            raise ValueError("its tensors overlap or leave gaps")
        position = end
    check_range(file, data_start, position)
    if spare := file.size - data_start - position:
        raise ValueError(f"{spare:,} bytes belong to no tensor")
