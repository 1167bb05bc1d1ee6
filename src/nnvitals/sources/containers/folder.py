"""Choosing the files that make up a checkpoint, in a local folder or a hub repository."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from importlib import import_module

from nnvitals.errors import InputError, NotFoundError
from nnvitals.sources.containers.formats import FORMATS, SUFFIXES, check_listing, list_file
from nnvitals.sources.containers.shards import (
    INDEX,
    SHARD,
    list_indexed,
    list_together,
    numbered_shards,
    read_index,
    refuse_slices,
)
from nnvitals.sources.storage.files import Folder, parsing, read_json
from nnvitals.sources.tensor import Config, Listing, Tensor, some

# Checkpoints that are whole folders: the file that marks one, and the module that lists it.
_FOLDER_FORMATS = {".metadata": "torch_distributed", "_METADATA": "orbax"}
_PIPELINE = "model_index.json"
# What the libraries call a model's main weights, in order of preference.
_STEMS = ("model", "pytorch_model", "diffusion_pytorch_model", "adapter_model", "tf_model")
_NOT_WEIGHTS = re.compile(
    r"\.|(optimizer|scheduler|scaler|training_args|rng_state|tokenizer|openvino)[^/]*$"
)


def list_named_file(folder: Folder, name: str) -> Listing:
    """List the file that the user named, with any others that it cannot do without."""
    if name in (*_FOLDER_FORMATS, _PIPELINE):
        return list_folder(folder)
    file = folder.file(name)
    refuse_slices(folder, name)
    shard = SHARD.fullmatch(name)
    if INDEX.fullmatch(name):
        listing = list_indexed(folder, read_index(file))
    elif shard and name.endswith(".gguf"):  # llama.cpp is given the first file for them all
        listing = list_together(folder, numbered_shards([name]))
    else:
        listing = list_file(file, folder)
        if shard and int(shard[3]) > 1:
            listing = listing.noting(
                "This file is one shard of several. Give its folder to analyse the whole model."
            )
    return _with_configs(replace(listing, source=file.label), folder)


def list_folder(folder: Folder, depth: int = 2) -> Listing:
    """List the one checkpoint in a folder, fetching only the files that it needs."""
    names = folder.names()
    if _PIPELINE in names:
        return _list_pipeline(folder)
    for marker, module in _FOLDER_FORMATS.items():
        if marker in names:
            with parsing(folder):
                listing: Listing = import_module(f"{__package__}.{module}").list_tensors(folder)
                check_listing(listing)
            return _with_configs(listing, folder)
    if _weight_files(names):
        return _with_configs(_list_files(folder, names), folder)

    inner = _subfolders_with_weights(folder, depth)
    if len(inner) == 1:
        listing = list_folder(folder.folder(inner[0]), depth - 1)
        return replace(listing, source=folder.label).noting(f"Read from the subfolder {inner[0]}.")
    if inner:
        refuse_slices(folder, inner[0])
        raise NotFoundError(
            f"{folder.label} has checkpoints only in subfolders: {some(inner)}. Give the path of "
            "one, or name it with --subfolder."
        )
    raise NotFoundError(
        f"{folder.label} holds no checkpoint: no file ends in {', '.join(SUFFIXES)}. Give the "
        "path of the file itself, or name its folder with --subfolder."
    )


def _weight_files(names: list[str]) -> list[str]:
    """Return the files and indexes of the most preferred format that is present."""
    names = [name for name in names if not _NOT_WEIGHTS.match(name)]
    for entry in FORMATS:
        if found := [name for name in names if _suffix(name) in entry.suffixes]:
            return found
    return []


def _suffix(name: str) -> str:
    """The suffix of a file or, for an index, of the files that it lists."""
    index = INDEX.fullmatch(name)
    return (index["suffix"] or ".h5") if index else "." + name.rpartition(".")[2]


def _subfolders_with_weights(folder: Folder, depth: int) -> list[str]:
    def holds_weights(inner: Folder) -> bool:
        try:
            names = inner.names()
        except PermissionError:
            return False
        marked = not {*_FOLDER_FORMATS, _PIPELINE}.isdisjoint(names)
        return marked or bool(_weight_files(names) or _subfolders_with_weights(inner, depth - 1))

    visible = [name for name in folder.names() if name.endswith("/") and name[0] != "."]
    return [name for name in visible if holds_weights(folder.folder(name))] if depth > 0 else []


def _list_files(folder: Folder, names: list[str]) -> Listing:
    candidates = _weight_files(names)
    chosen = _choose(folder, candidates)
    if INDEX.fullmatch(chosen[0]):
        shard_of = read_index(folder.file(chosen[0]))
        chosen = sorted(set(shard_of.values()))
        _require(folder, [name for name in chosen if "/" not in name], names, "its index lists")
        listing = list_indexed(folder, shard_of)
    else:
        _require(folder, numbered_shards(chosen), names, "the other shards' names call for")
        listing = list_together(folder, chosen)
    unread = [name for name in candidates if name not in chosen and not INDEX.fullmatch(name)]
    unread += _subfolders_with_weights(folder, depth=1)
    return listing.noting(f"Not read: {some(unread)}.") if unread else listing


def _choose(folder: Folder, names: list[str]) -> list[str]:
    """Return one index, or the weight files to read together."""
    indexes = [name for name in names if INDEX.fullmatch(name)]
    for stem in _STEMS:
        for name in indexes + names:
            if name in (stem + _suffix(name), f"{stem}{_suffix(name)}.index.json"):
                return [name]
    refuse_slices(folder, names[0])
    sets = indexes or sorted({SHARD.sub(r"\1*-of-\3\4", name) for name in names})
    # Only these two formats are commonly spread over files with unrelated names.
    if len(sets) == 1 or (not indexes and all(n.endswith((".safetensors", ".npy")) for n in names)):
        return indexes or names
    raise InputError(
        f"{folder.label} holds several checkpoints: {some(sets)}. Give the path of one file; on "
        "the hub, as hf://owner/name/file."
    )


def _require(folder: Folder, shards: list[str], present: Collection[str], why: str) -> None:
    if missing := sorted(set(shards) - set(present)):
        raise NotFoundError(
            f"{folder.label} is missing a shard that {why}: {some(missing)}. "
            "Finish the download or copy, or give the path of one file."
        )


def _list_pipeline(folder: Folder) -> Listing:
    """List each component of a diffusers pipeline, under its name."""
    declared = read_json(folder.file(_PIPELINE))
    inner = [name.rstrip("/") for name in _subfolders_with_weights(folder, depth=1)]
    parts = {name: list_folder(folder.folder(name)) for name in inner if name in declared}
    if not parts:
        raise NotFoundError(f"{folder.label} has no weights in the subfolders of its components.")
    tensors = list[Tensor]()
    for component, part in parts.items():
        for tensor in part.tensors:
            name, stored = (f"{component}.{n}" for n in (tensor.name, tensor.stored_name))
            tensors.append(replace(tensor, name=name, stored_as=stored))
    notes = [f"{component}: {note}" for component, part in parts.items() for note in part.notes]

    def config(name: str) -> Config:
        component, _, rest = name.partition(".")
        return parts[component].config(rest) if component in parts else {}

    return Listing(folder.label, tensors, tuple(notes), config=config)


def _with_configs(listing: Listing, folder: Folder) -> Listing:
    @cache
    def read(*names: str) -> Config:
        present = [name for name in names if name in folder.names()]
        return read_json(folder.file(present[0])) if present else {}

    @cache
    def config() -> Config:
        # The first GPTQ and AWQ tools kept their settings in a file of their own.
        own = read("quantize_config.json", "quant_config.json")
        return {"quantization_config": own, **read("config.json")}

    return replace(
        listing, config=lambda name: config(), adapter_config=lambda: read("adapter_config.json")
    )
