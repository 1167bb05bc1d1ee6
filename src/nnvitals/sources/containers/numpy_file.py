"""One array in a `.npy` file, or several in a `.npz` archive. Pickled objects are never loaded."""

import io
import re
from dataclasses import replace

from numpy.lib import format as npy

from nnvitals.sources.storage.archive import list_members
from nnvitals.sources.storage.files import File, Folder
from nnvitals.sources.storage.strided import element_type, row_major, stored_tensor
from nnvitals.sources.tensor import Listing, Tensor, renamed

_LONGEST_HEADER = 10_240  # NumPy's own limit


def list_tensors(file: File, folder: Folder) -> Listing:
    if file.read(0, 2).tobytes() != b"PK":
        name = re.split(r"[/\\]", file.label)[-1].removesuffix(".npy")
        return Listing(file.label, [describe_npy(name, file)])
    tensors = []
    for name, member in list_members(file).items():
        if name.endswith(".npy") and not name.startswith("__MACOSX/"):
            tensor = describe_npy(name.removesuffix(".npy"), member)
            tensors.append(replace(tensor, scattered=tensor.scattered or member.compressed))
    return Listing(file.label, renamed(tensors, [t.name.replace("/", ".") for t in tensors]))


def describe_npy(name: str, file: File) -> Tensor:
    stream = io.BytesIO(file.read(0, min(file.size, _LONGEST_HEADER)).tobytes())
    major, _ = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, fortran, element = read_header(stream)
    # NumPy saves bfloat16, the only two-byte type that it does not know, as raw bytes.
    dtype = "bfloat16" if element == "V2" else element.name
    if element.hasobject:
        why = "pickled objects, which are never loaded: save the arrays with numpy.savez"
        return Tensor(name, shape, dtype, problem=why, aside=why)
    if not element_type(dtype):
        return Tensor(name, shape, dtype, problem=f"{dtype} is not a supported type for weights")
    strides = row_major(shape[::-1])[::-1] if fortran else None
    order = ">" if element.str.startswith(">") else "<"
    return stored_tensor(name, shape, dtype, file, stream.tell(), strides=strides, byte_order=order)
