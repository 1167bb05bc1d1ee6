"""Listing the tensors of a source. Only headers are read."""

import os
import re
import sys
from collections.abc import Mapping

from nnvitals.errors import InputTypeError, NotFoundError, storage_errors
from nnvitals.paths import user_path
from nnvitals.sources.containers.arrays import is_array, list_arrays
from nnvitals.sources.containers.folder import list_path
from nnvitals.sources.containers.hub import list_hub_model
from nnvitals.sources.containers.torch_objects import list_module
from nnvitals.sources.tensor import Listing

_HUB_PREFIX = "hf://"
_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_HUB_PAGE = re.compile(r"https?://(?:huggingface|hf)\.co/([\w.-]+(/[\w.-]+)?)")
_FILE_SUFFIX = re.compile(r"\.(safetensors|json|bin|pth?|ckpt|gguf|onnx|np[yz]|h5|keras|csv)$")


def list_source(source: object) -> Listing:
    if isinstance(source, str) and _is_hub_id(source):
        return list_hub_model(source.removeprefix(_HUB_PREFIX))
    if isinstance(source, str | os.PathLike):
        name = os.fsdecode(source)
        if not name:
            raise NotFoundError("the source is an empty string. Give a path or a hub id.")
        if page := _HUB_PAGE.match(name):
            raise NotFoundError(f"{name} is a web address. Give the hub id instead: {page[1]}")
        with storage_errors(f"read {name}"):
            return list_path(user_path(name))
    torch = sys.modules.get("torch")
    if torch and isinstance(source, torch.nn.Module):
        return list_module(source)
    if isinstance(source, Mapping | list | tuple) or is_array(source):
        return list_arrays(source)
    raise InputTypeError(
        f"cannot analyse an object of type {type(source).__name__}. Pass a safetensors file, a "
        "folder, a hub id, a torch module, a mapping of names to arrays, or one array."
    )


def _is_hub_id(source: str) -> bool:
    if source.startswith(_HUB_PREFIX):
        return True
    if not _HUB_ID.fullmatch(source) or _FILE_SUFFIX.search(source):
        return False
    # A mistyped path inside a local folder is not for the hub to see.
    return not os.path.lexists(source.partition("/")[0])
