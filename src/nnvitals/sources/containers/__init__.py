"""Listing the tensors of a source. Only headers are read."""

import os
import re
import sys
from dataclasses import replace
from urllib.parse import unquote

from nnvitals.errors import InputError, InputTypeError, NotFoundError, storage_errors
from nnvitals.paths import user_path
from nnvitals.sources.containers.arrays import is_array, is_branch, list_arrays
from nnvitals.sources.containers.folder import list_folder, list_named_file
from nnvitals.sources.containers.formats import SUFFIXES
from nnvitals.sources.containers.torch_objects import list_module
from nnvitals.sources.storage.files import LocalFolder, inside
from nnvitals.sources.tensor import Listing

_HUB_PREFIX = "hf://"
_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_HUB_ADDRESS = re.compile(r"([^/@]+(?:/[^/@]+)?)(?:@(refs/\w+/\w+|[^/]+))?(?:/(.*))?", re.DOTALL)
_HUB_PAGE = re.compile(r"https?://(?:huggingface|hf)\.co/([\w.-]+(/[\w.-]+)?)")
_CACHED = "The hub could not be asked for a newer version, so this is the cached copy."


def list_source(
    source: object, revision: str | None, subfolder: str | None, stream: bool
) -> Listing:
    if isinstance(source, str) and _is_hub_id(source):
        return _list_hub(source.removeprefix(_HUB_PREFIX), revision, subfolder, stream)
    if revision:
        raise InputError("a revision is for a hub id, and this source is local. Leave it out.")
    if isinstance(source, str | os.PathLike):
        return _list_path(os.fsdecode(source), subfolder)
    if subfolder:
        raise InputError("a subfolder is for a hub id or a path. Leave it out.")
    # Keras comes first: on its torch backend, a Keras layer is also a torch module.
    if (keras := sys.modules.get("keras")) and isinstance(source, keras.layers.Layer):
        from nnvitals.sources.containers.keras_objects import list_layer

        return list_layer(source)
    if (torch := sys.modules.get("torch")) and isinstance(source, torch.nn.Module):
        return list_module(source)
    if isinstance(source, list | tuple) or is_array(source) or is_branch(source):
        return list_arrays(source)
    raise InputTypeError(
        f"cannot analyse an object of type {type(source).__name__}. Pass a file, a folder, a hub "
        "id, a torch, Keras or Flax NNX model, a mapping or pytree of arrays, or one array."
    )


def _is_hub_id(source: str) -> bool:
    if source.startswith(_HUB_PREFIX):
        return True
    repo = source.partition("@")[0]
    if not _HUB_ID.fullmatch(repo) or source.endswith((*SUFFIXES, ".json", ".csv")):
        return False
    # A mistyped path inside a local folder is not for the hub to see.
    return not (os.path.lexists(source) or os.path.lexists(source.partition("/")[0]))


def _list_path(name: str, subfolder: str | None) -> Listing:
    if not name:
        raise NotFoundError("the source is an empty string. Give a path or a hub id.")
    if page := _HUB_PAGE.match(name):
        raise NotFoundError(f"{name} is a web address. Give the hub id instead: {page[1]}")
    path = user_path(name) / user_path(subfolder or "")
    with storage_errors(f"read {path}"):
        if path.is_dir():
            return list_folder(LocalFolder(path))
        return list_named_file(LocalFolder(path.parent), path.name)


def _list_hub(address: str, revision: str | None, subfolder: str | None, stream: bool) -> Listing:
    from nnvitals.sources.storage.hub import open_repository

    if not (match := _HUB_ADDRESS.fullmatch(address)):
        raise InputError(f"{address!r} is not a hub id such as owner/name.")
    if revision and match[2]:
        raise InputError(f"{address} names a revision already. Give only one.")
    repo, revision = match[1], revision or unquote(match[2] or "") or None
    path = inside("/".join(filter(None, [match[3], subfolder])).strip("/"), address)
    steps = [] if path == "." else path.split("/")
    folder = open_repository(repo, revision, stream)
    notes = (_CACHED,) if isinstance(folder, LocalFolder) else ()
    source = "/".join([f"{repo}@{revision}" if revision else repo, *steps])
    while steps and f"{steps[0]}/" in folder.names():
        folder = folder.folder(steps.pop(0))
    if steps and "/".join(steps) not in folder.names():
        raise NotFoundError(f"{folder.label} has no {'/'.join(steps)!r}. Check the name.")
    listing = list_named_file(folder, steps[0]) if steps else list_folder(folder)
    return replace(listing, source=source).noting(*notes)
