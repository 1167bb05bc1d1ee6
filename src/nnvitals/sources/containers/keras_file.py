"""HDF5 files, alone or inside a `.keras` archive, and the names that Keras gives weights there."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.errors import InputError
from nnvitals.extras import require
from nnvitals.sources import limits
from nnvitals.sources.containers.hdf5_text import TextAttributes
from nnvitals.sources.containers.keras_objects import as_variable_of
from nnvitals.sources.storage.archive import list_members
from nnvitals.sources.storage.files import File, Folder, open_stream, outside
from nnvitals.sources.storage.strided import element_type, stored_tensor
from nnvitals.sources.tensor import OPTIMIZER_STATE, Listing, Tensor, renamed

_NUMBERED = re.compile(r"(?:(.*)/)?vars/(\d+)")
_OPTIMIZER = re.compile(r"(^|/)\w*optimizer\w*/")  # a GAN keeps a d_optimizer too
_CLASS_AND_NAME = re.compile(r'"class_name": "(\w+)", "config": \{"name": "([^"]+)"')
# Keras 3 numbers a layer's variables. Their names, by a word in the layer's class.
_VARIABLES = {
    "cell": ("kernel", "recurrent_kernel", "bias"),
    "separable": ("depthwise_kernel", "pointwise_kernel", "bias"),
    "normalization": ("gamma", "beta", "moving_mean", "moving_variance"),
    "embedding": ("embeddings",),
}


@dataclass(frozen=True)
class DatasetReader:
    """For chunked or compressed datasets. The others are read as plain ranges."""

    file: File
    path: str

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        import h5py

        with h5py.File(open_stream(self.file, self.file.size)) as root:
            dataset = root[self.path]
            rows = np.atleast_1d(dataset[start:stop] if dataset.shape else dataset[()])
        return rows.view("<u2") if rows.dtype == "V2" else rows


def list_tensors(file: File, folder: Folder) -> Listing:
    if file.read(0, 2).tobytes() != b"PK":
        return Listing(file.label, _list_hdf5(file))
    members = [m for name, m in list_members(file).items() if name.endswith(".weights.h5")]
    if any(member.compressed for member in members):
        raise InputError(
            f"{file.label} has been compressed since Keras saved it. Unzip it, and give the path "
            "of its model.weights.h5."
        )
    return Listing(file.label, [tensor for member in members for tensor in _list_hdf5(member)])


def _list_hdf5(file: File) -> list[Tensor]:
    h5py = require("h5py", extra="keras", to=f"read {file.label}")
    attributes = TextAttributes(file)

    def text(item: Any, name: bytes) -> str:
        return attributes.get(h5py.h5o.get_info(item.id).addr, name)

    with h5py.File(open_stream(file)) as root:
        links: list[tuple[bytes, int]] = []

        def collect(path: bytes, link: Any) -> bool | None:
            links.append((path, link.type))
            return len(links) > limits.TENSORS or path.count(b"/") > limits.NESTING or None

        root.id.links.visit(collect, info=True)
        limits.check(len(links), limits.TENSORS, "groups and tensors")
        tensors, layer_names = [], {}
        for encoded, kind in links:
            path = encoded.decode(errors="replace")
            limits.check(path.count("/"), limits.NESTING, "levels of nesting")
            if kind == h5py.h5l.TYPE_EXTERNAL:
                raise outside(path, file.label)
            item = root[encoded] if kind == h5py.h5l.TYPE_HARD else None
            if isinstance(item, h5py.Dataset) and item.shape is not None:
                tensors.append(_describe(file, path, item))
            elif item is not None and path.endswith("/vars"):
                layer_names[path.removesuffix("/vars")] = text(item, b"name")
        declared = _CLASS_AND_NAME.findall(text(root["/"], b"model_config"))
    limits.check_expansion(sum(tensor.size for tensor in tensors), file.size)
    return _named(tensors, layer_names, {name: kind for kind, name in declared})


def _describe(file: File, path: str, dataset: Any) -> Tensor:
    if dataset.is_virtual or dataset.external:
        raise outside(path, file.label)
    shape, element, offset = tuple(dataset.shape), dataset.dtype, dataset.id.get_offset()
    dtype = "bfloat16" if element == "V2" else element.name
    # A type such as a 16-bit float of unusual layout is widened on reading, and is not plain.
    plain = element_type(dtype) and dataset.id.get_type().get_size() == element.itemsize
    if offset is not None and plain:
        order = ">" if element.str.startswith(">") else "<"
        tensor = stored_tensor(path, shape, dtype, file, offset, byte_order=order)
    else:
        tensor = Tensor(path, shape, dtype, DatasetReader(file, path))
    return replace(tensor, aside=OPTIMIZER_STATE) if _OPTIMIZER.search(path) else tensor


def _named(
    tensors: list[Tensor], layers: Mapping[str, str], classes: Mapping[str, str]
) -> list[Tensor]:
    """Name each variable as a live model would: by its layers' names, then its own."""
    variables = defaultdict[str, dict[int, Tensor]](dict)
    for tensor in tensors:
        if match := _NUMBERED.fullmatch(tensor.name):
            variables[match[1] or ""][int(match[2])] = tensor
    names, kinds = [], []
    for tensor in tensors:
        if match := _NUMBERED.fullmatch(tensor.name):
            group = match[1] or ""
            steps = group.split("/") if group else []
            # Keras calls a group after the layer's class, or after the attribute that holds it.
            kind = steps[-1] if steps else ""
            if not re.search(r"(^|/)layers/[^/]+$", group):
                kind += " " + layers.get(group, "")
            named = [layers.get("/".join(steps[: i + 1])) for i in range(len(steps))]
            if not layers.get(group):
                named = [step for step in steps if step != "layers"]
            parts = [*filter(None, named), _variable_name(kind, int(match[2]), variables[group])]
        else:  # before Keras 3: model_weights/layer/scopes/variable:0
            parts = tensor.name.removeprefix("model_weights/").removesuffix(":0").split("/")
            parts = parts[1:] if parts[0] in parts[1:-1] else parts
            kind = classes.get(parts[-2], "") if len(parts) > 1 else ""
        names.append(".".join(parts))
        kinds.append(kind)
    return list(map(as_variable_of, kinds, renamed(tensors, names)))


def _variable_name(kind: str, number: int, variables: Mapping[int, Tensor]) -> str:
    first = variables.get(0, variables[number])
    if number and re.match(r"u?int", first.dtype) and len(first.shape) > 1:
        return f"{number}_scales"  # or the bias: the file does not say
    names = next((names for word, names in _VARIABLES.items() if word in kind), None)
    lower = all(len(other.shape) < len(first.shape) for i, other in variables.items() if i)
    if not names and len(first.shape) > 1 and lower:
        names = ("kernel", "bias")
    return names[number] if names and number < len(names) else str(number)
