"""What `torch.save` writes: a pickle that describes tensors, and the storages that they view.

Since torch 1.6 these are members of a zip archive. Before, the storages followed the pickle.
"""

import io
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from nnvitals.sources import limits
from nnvitals.sources.containers.pickles import PERSISTENT, Call, as_text, parse_pickle
from nnvitals.sources.containers.torch_objects import as_weight_of
from nnvitals.sources.containers.torch_tree import Found, find_tensors
from nnvitals.sources.selection import find_root
from nnvitals.sources.storage.archive import list_members
from nnvitals.sources.storage.files import File, Folder, check_range, open_stream
from nnvitals.sources.storage.strided import element_type, extent, stored_tensor
from nnvitals.sources.tensor import OPTIMIZER_STATE, Listing, Tensor

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Untyped": "uint8",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
    "QInt32": "int32",
}
_UNSUPPORTED = {
    "_rebuild_qtensor": "quantised by torch.ao, which is not decoded: save its dequantize()",
    "_rebuild_sparse_tensor": "sparse tensor: save its to_dense()",
    "_rebuild_meta_tensor_no_storage": "no values: the tensor was on the meta device",
    "_rebuild_wrapper_subclass": "tensor subclass, as of DTensor or torchao: save plain tensors",
}


class Storage(NamedTuple):
    file: File
    offset: int
    length: int
    byte_order: str = "<"
    compressed: bool = False


def list_tensors(file: File, folder: Folder | None = None) -> Listing:
    is_zip = file.read(0, 2).tobytes() == b"PK"
    found, storages = _read_archive(file) if is_zip else _read_legacy(file)
    tensors = [_describe(place, storages) for place in found]
    # A whole module may have a child called "model", which is only a part of it.
    root = find_root(place.path for place in found if not place.in_top_module)
    return Listing(file.label, tensors, root=root)


def _read_archive(file: File) -> tuple[list[Found], dict[str, Storage]]:
    members = list_members(file)
    main = min((name for name in members if re.fullmatch(r"(.*/)?data\.pkl", name)), key=len)
    top = main.removesuffix("data.pkl")

    def content(name: str) -> bytes:
        limits.check(members[name].size, limits.HEADER_BYTES, "bytes in its pickle")
        return members[name].read(0, members[name].size).tobytes()

    big = f"{top}byteorder" in members and content(f"{top}byteorder") == b"big"
    storages = {
        name.removeprefix(top).removeprefix("data/"): Storage(
            member, 0, member.size, ">" if big else "<", member.compressed
        )
        for name, member in members.items()
    }
    found = find_tensors(parse_pickle(io.BytesIO(content(main))))
    if f"{top}constants.pkl" in members:  # TorchScript's, whose use only its code shows
        constants = parse_pickle(io.BytesIO(content(f"{top}constants.pkl")))
        unnamed = Call("constant of TorchScript code: save the model before freezing it")
        found += [p._replace(call=unnamed) for p in find_tensors({"constants": constants})]
    return found, storages


def _read_legacy(file: File) -> tuple[list[Found], dict[str, Storage]]:
    stream = open_stream(file)
    first = parse_pickle(stream)
    if first != _LEGACY_MAGIC:  # an ordinary pickle: no storages follow
        return find_tensors(first), {}
    references: list[Any] = []
    _version, _system, content, keys = (parse_pickle(stream, references) for _ in range(4))
    widths = {as_text(r[2]): _width(_storage_type(r[1])) for r in references if r[0] == "storage"}
    storages, position = {}, stream.tell()
    for key in keys:
        check_range(file, position, 8)
        length = int.from_bytes(file.read(position, 8).tobytes(), "little") * widths[as_text(key)]
        check_range(file, position + 8, length)
        storages[key] = Storage(file, position + 8, length)
        position += 8 + length
    return find_tensors(content), storages


def _describe(place: Found, storages: Mapping[str, Storage]) -> Tensor:
    tensor = _rebuild(".".join(place.path) or "tensor", place.call, storages)
    if tensor.leaf.startswith("weight"):
        tensor = as_weight_of([place.owner], tensor)
    aside = OPTIMIZER_STATE if place.in_optimizer else None
    return replace(tensor, producer="torch", buffer=place.buffer, aside=aside)


def _rebuild(name: str, call: Call, storages: Mapping[str, Storage]) -> Tensor:
    """Do on paper what torch's function of that name would do."""
    for _ in range(3):  # a parameter, or a subclass with attributes, wraps the tensor itself
        match call.kind, call.args:
            case "_rebuild_parameter" | "_rebuild_parameter_with_state", [Call() as inner, *_]:
                call = inner
            case "_rebuild_from_type_v2", [Call(name=function), _, tuple(args), *_]:
                call = Call(function, args)
    if not call.name.startswith("torch."):
        array = "NumPy array inside a pickle: save it with numpy.savez or as a torch tensor"
        return Tensor(name, problem=array if call.args else call.name)
    if not re.fullmatch(r"_rebuild_tensor(_v[23])?", call.kind):
        problem = _UNSUPPORTED.get(call.kind, f"unsupported kind of tensor ({call.kind})")
        shapes = [a for a in call.args if isinstance(a, tuple) and all(type(n) is int for n in a)]
        return (
            Tensor(name, shapes[0], "unknown", problem=problem)
            if shapes
            else Tensor(name, problem=problem)
        )

    reference, start, shape, strides = call.args[:4]
    if reference.name != PERSISTENT:
        return Tensor(name, shape, "unknown", problem="saved by pickle.dump: use torch.save")
    _, storage_type, key, _device, _count, *view = reference.args[0]
    dtype = call.args[6].kind if call.kind.endswith("v3") else _storage_type(storage_type)
    if not all(type(n) is int for n in (start, *shape, *strides)) or len(shape) > limits.AXES:
        raise ValueError(f"the shape of {name!r} is malformed")
    if view and view[0]:  # before torch 0.4, a storage could be a view of another
        start += int(view[0][1])
    storage, width = storages[as_text(key)], _width(dtype)
    if start < 0 or (0 not in shape and (start + extent(shape, strides)) * width > storage.length):
        raise ValueError(f"{name!r} reaches outside its storage")
    offset = storage.offset + min(start * width, storage.length)
    tensor = stored_tensor(
        name, shape, dtype, storage.file, offset, strides=strides, byte_order=storage.byte_order
    )
    place = (key, start, shape, strides, dtype, storage.file.label)
    return replace(tensor, storage=place, scattered=tensor.scattered or storage.compressed)


def _storage_type(named: Call) -> str:
    kind = named.kind.removesuffix("Storage")
    return _STORAGE_TYPES.get(kind, kind.lower())


def _width(dtype: str) -> int:
    element = element_type(dtype)
    return element.itemsize if element else 1
