"""Recognising a file by its content. A new format is one module and one line in `FORMATS`."""

import re
from importlib import import_module
from typing import NamedTuple

from nnvitals.errors import InputError
from nnvitals.sources import limits
from nnvitals.sources.storage.files import File, Folder, parsing
from nnvitals.sources.tensor import Listing

_ZIP = b"PK\x03\x04"


class Format(NamedTuple):
    module: str  # has list_tensors(file, folder), and is imported on first use
    suffixes: tuple[str, ...]  # only for finding candidates in a folder
    opening: bytes  # a pattern for its first bytes
    member: str = ""  # and for one of its members' names, if it can be a zip archive


# A folder that holds several formats is read in the first of them.
FORMATS = [
    Format("safetensors", (".safetensors",), rb".{4}\0{4}\s*\{"),
    Format("torch_file", (".bin", ".pt", ".pth", ".ckpt"), rb"\x80[\2-\5]", r"(.*/)?data\.pkl"),
    Format("gguf", (".gguf",), rb"GGUF"),
    Format("onnx", (".onnx",), rb"\x08[\1-\x7f][\x12\x1a\x22\x28\x32\x3a\x42]"),
    Format("keras_file", (".keras", ".h5", ".hdf5"), rb"\x89HDF", r"model.*\.weights\.h5"),
    Format("flax_msgpack", (".msgpack",), rb"([\x81-\x8f]|\xde..|\xdf.{4})[\xa0-\xbf\xd9\xda]"),
    Format("numpy_file", (".npz", ".npy"), rb"\x93NUMPY", r".*\.npy"),
]
SUFFIXES = tuple(suffix for entry in FORMATS for suffix in entry.suffixes)

_LOAD = "Load it in Python and pass the weights to nv.analyze."
_FOREIGN = {
    rb"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to fetch the weights.",
    rb'\s*\{\s*"format_version"': "a saved result. Run `nnvitals report` on it, or nv.load.",
    rb"\s*<": "a web page. Download the weights again, from the file's direct link.",
    rb"PK\x03\x04|\x1f\x8b|.{257}ustar": "an archive of other files. Unpack it first.",
    rb".{4}TFL3": f"a TensorFlow Lite model. {_LOAD}",
    rb"lmgg|fmgg|tjgg": "in a GGML format from before GGUF. Convert it to GGUF.",
    rb"[^\0]*\d[,;\s]+-?\d[^\0]*\Z": "text. For a table of numbers, run `nnvitals matrix`.",
    rb"": f"in another format, or damaged. {_LOAD}",
}


def list_file(file: File, folder: Folder) -> Listing:
    """List one file. `folder` is where it lies, and holds any other files that it names."""
    if not file.size:
        raise InputError(f"{file.label} is empty (0 bytes). Download or save it again.")
    with parsing(file):
        module = import_module(f"{__package__}.{_recognise(file).module}")
        listing: Listing = module.list_tensors(file, folder)
        check_listing(listing)
    return listing


def check_listing(listing: Listing) -> None:
    limits.check(len(listing.tensors), limits.TENSORS, "tensors")
    for tensor in listing.tensors:
        limits.check(len(tensor.name), limits.NAME_LENGTH, "characters in a tensor's name")
        limits.check(len(tensor.shape), limits.AXES, "axes in a tensor")
        if not all(type(n) is int and n >= 0 for n in tensor.shape):
            raise ValueError(f"the shape of {tensor.name!r} is malformed")
        limits.check(max((tensor.size, *tensor.shape)), limits.ELEMENTS, "elements in a tensor")


def _recognise(file: File) -> Format:
    opening = file.read(0, min(file.size, 512)).tobytes()
    for entry in FORMATS:
        if re.match(entry.opening, opening, re.DOTALL):
            return entry
    if opening.startswith(_ZIP):
        from nnvitals.sources.storage.archive import list_members

        members = list_members(file)
        if any(name.endswith("/archive_format") for name in members):
            raise InputError(
                f"{file.label} is a torch.export archive, which is not read. Pass "
                "torch.export.load(path).state_dict to nv.analyze."
            )
        for entry in FORMATS:
            if entry.member and any(map(re.compile(entry.member).fullmatch, members)):
                return entry
    what = next(what for start, what in _FOREIGN.items() if re.match(start, opening, re.DOTALL))
    raise InputError(f"{file.label} is not a checkpoint that nnvitals reads: it is {what}")
