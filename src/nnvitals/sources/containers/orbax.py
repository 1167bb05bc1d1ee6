"""An Orbax checkpoint: `_METADATA` names the arrays, and TensorStore reads them without JAX."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.extras import require
from nnvitals.sources import limits
from nnvitals.sources.storage.files import Folder, inside, read_json
from nnvitals.sources.tensor import Listing, Tensor, renamed

_SMALL_CHUNK = 1 << 21  # elements


@dataclass(frozen=True)
class StoreReader:
    spec: dict[str, Any]
    index: tuple[int | slice, ...] = ()

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        import tensorstore

        store = tensorstore.open(self.spec, read=True).result()[self.index]
        return np.atleast_1d((store[start:stop] if store.ndim else store).read().result())

    def at(self, index: tuple[int | slice, ...]) -> "StoreReader":
        """Read one layer of a stack, and only the chunks that hold it."""
        return replace(self, index=index)


def list_tensors(folder: Folder) -> Listing:
    tensorstore = require("tensorstore", extra="orbax", to=f"read {folder.label}")
    metadata, path = read_json(folder.file("_METADATA")), folder.on_disk().absolute()
    limits.check(len(metadata["tree_metadata"]), limits.TENSORS, "tensors")
    context, opening = tensorstore.Context({"cache_pool": {"total_bytes_limit": 1 << 26}}), {}
    for entry in metadata["tree_metadata"].values():
        value = entry["value_metadata"]
        if value.get("skip_deserialize") or value["value_type"] == "string":
            continue
        name = ".".join(str(key["key"]) for key in entry["key_metadata"])
        spec = _spec(path, inside(name, folder.label), metadata)
        opening[name] = spec, tensorstore.open(spec, read=True, context=context)
    tensors, declared = [], 0
    for name, (spec, future) in opening.items():
        store = future.result()
        declared += store.size
        # A chunk is decompressed whole, however few of its rows are wanted.
        chunk = store.chunk_layout.read_chunk.shape or ()
        large = math.prod(chunk) > min(store.size // 4, _SMALL_CHUNK)
        shape, dtype = tuple(store.shape), store.dtype.name
        tensors.append(Tensor(name, shape, dtype, StoreReader(spec), scattered=large))
    limits.check_expansion(declared, sum(file.stat().st_size for file in path.rglob("*")))
    # NNX keeps each array in a variable's "value".
    return Listing(folder.label, renamed(tensors, [t.name.removesuffix(".value") for t in tensors]))


def _spec(path: Path, name: str, metadata: dict[str, Any]) -> dict[str, Any]:
    files = {"driver": "file", "path": f"{path.as_posix()}/"}
    if metadata.get("use_ocdbt", (path / "manifest.ocdbt").exists()):
        store = {"driver": "ocdbt", "base": files, "path": name}
    else:
        store = files | {"path": f"{files['path']}{name}"}
    return {
        "driver": "zarr3" if metadata.get("use_zarr3") else "zarr",
        "kvstore": store,
        # A missing chunk would otherwise read as zeros. Older versions left out those that are.
        "fill_missing_data_reads": not metadata.get("store_array_data_equal_to_fill_value"),
    }
