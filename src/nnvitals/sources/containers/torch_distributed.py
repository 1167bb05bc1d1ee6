"""A folder from `torch.distributed.checkpoint`.

`.metadata` is a pickle that says where each chunk of each tensor lies. A chunk is a whole
`torch.save` archive within one of the ranks' files.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.sources import limits
from nnvitals.sources.containers import torch_file
from nnvitals.sources.containers.pickles import Call, as_text, parse_pickle
from nnvitals.sources.selection import find_root
from nnvitals.sources.storage.files import Bytes, File, Folder, check_range, inside, open_stream
from nnvitals.sources.storage.strided import element_type
from nnvitals.sources.tensor import Listing, Shape, Tensor


@dataclass(frozen=True)
class Chunk:
    """A range of a rank's file, as a file of its own."""

    label: str
    size: int
    archive: File
    start: int
    corner: Shape  # where it lies in the whole tensor
    shape: Shape

    def read(self, offset: int, length: int) -> Bytes:
        return self.archive.read(self.start + offset, length)


@dataclass(frozen=True)
class ChunkedReader:
    shape: Shape
    dtype: str
    chunks: tuple[Chunk, ...]

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        rows = np.zeros((stop - start, *self.shape[1:]), element_type(self.dtype))
        for chunk in self.chunks:
            top = chunk.corner[0]
            first, last = max(start, top), min(stop, top + chunk.shape[0])
            if first < last:
                [stored] = torch_file.list_tensors(chunk).tensors
                if (stored.shape or (1,), stored.dtype) != (chunk.shape, self.dtype):
                    raise ValueError("a chunk is not what the checkpoint's metadata says")
                others = map(slice, chunk.corner[1:], np.add(chunk.corner, chunk.shape)[1:])
                place = (slice(first - start, last - start), *others)
                rows[place] = stored.reader.rows(first - top, last - top)
        return rows


def list_tensors(folder: Folder) -> Listing:
    file = folder.file(".metadata")
    limits.check(file.size, limits.CHUNK_TABLE_BYTES, "bytes of metadata")
    metadata = parse_pickle(open_stream(file), max_steps=file.size).state
    rank_file = cache(lambda name: folder.file(inside(name, file.label)))
    places = {
        (as_text(index.state["fqn"]), _shape(index.state["offset"])): place.state
        for index, place in metadata["storage_data"].items()
        if index.state.get("offset")
    }

    def chunk(name: str, part: Call) -> Chunk:
        corner, shape = _shape(part.state["offsets"]), _shape(part.state["sizes"])
        place = places[name, corner]
        archive = rank_file(as_text(place["relative_path"]))
        check_range(archive, place["offset"], place["length"])
        size, start = place["length"], place["offset"]
        return Chunk(archive.label, size, archive, start, corner or (0,), shape or (1,))

    tensors = []
    for name, entry in metadata["state_dict_metadata"].items():
        if entry.kind != "TensorStorageMetadata":
            continue
        shape, properties = _shape(entry.state["size"]), entry.state["properties"].state
        dtype = (properties["dtype"] if isinstance(properties, dict) else properties[0]).kind
        chunks = tuple(chunk(name, part) for part in entry.state["chunks"])
        if sum(math.prod(part.shape) for part in chunks) != math.prod(shape):
            raise ValueError(f"the chunks of {name!r} do not make up the whole tensor")
        limits.check_expansion(math.prod(shape), sum(part.size for part in chunks))
        reader = ChunkedReader(shape or (1,), dtype, chunks)
        tensors.append(Tensor(name, shape, dtype, reader, producer="torch"))
    paths = metadata.get("planner_data")
    root = find_root(paths.values()) if isinstance(paths, dict) else None
    return Listing(folder.label, tensors, root=root)


def _shape(size: Call) -> Shape:
    shape = tuple(size.args[0])
    if len(shape) > limits.AXES or not all(type(n) is int and n >= 0 for n in shape):
        raise ValueError("a shape is malformed")
    return shape
