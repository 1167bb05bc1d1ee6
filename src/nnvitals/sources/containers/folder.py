"""Choosing the files that make up a checkpoint, in a local folder or a hub repository."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path, PureWindowsPath

from nnvitals.errors import InputError, NotFoundError
from nnvitals.sources.containers.safetensors import list_file
from nnvitals.sources.tensor import Listing, Tensor

# Gives the local path of a file in the checkpoint, downloading it if need be.
Fetch = Callable[[str], Path]

_WEIGHTS = ".safetensors"
_INDEX = re.compile(r".*\.safetensors\.index(\.\w+)?\.json")  # a variant such as fp16 may follow
# What the Hugging Face libraries call the main weights, in order of preference.
_STEMS = ("model", "diffusion_pytorch_model", "adapter_model")
MAIN_FILES = [stem + _WEIGHTS + index for stem in _STEMS for index in (".index.json", "")]
_SHARD = re.compile(r"(.*-)(\d{1,6})-of-(\d{1,6})(\D.*)")
_MAX_INDEX_BYTES = 100_000_000


def list_path(path: Path) -> Listing:
    if path.is_dir():
        # One level down is listed only to tell the user what was not read.
        found = (*path.iterdir(), *path.glob(f"*/*{_WEIGHTS}"))
        names = [file.relative_to(path).as_posix() for file in found]
        return list_checkpoint(str(path), names, path.joinpath)
    if _INDEX.fullmatch(path.name):
        return Listing(str(path), _list_indexed(_read_index(path), path.parent.joinpath))
    shard = _SHARD.fullmatch(path.name)
    note = "This file is one shard of several. Give its folder to analyse the whole model."
    return Listing(str(path), list_file(path), (note,) if shard and int(shard[3]) > 1 else ())


def list_checkpoint(source: str, names: Iterable[str], fetch: Fetch) -> Listing:
    """List the one checkpoint among the files `names`, fetching only those that it needs."""
    visible = sorted(name for name in names if not Path(name).name.startswith("."))
    weights = [name for name in visible if name.endswith(_WEIGHTS)]
    chosen = _choose(source, [name for name in visible if "/" not in name], weights)
    if _INDEX.fullmatch(chosen[0]):
        shard_of = _read_index(fetch(chosen[0]))
        chosen = sorted(set(shard_of.values()))
        _require(source, chosen, visible, "its index lists")
        tensors = _list_indexed(shard_of, fetch)
    else:
        _require(source, _numbered_shards(chosen), visible, "the other shards' names call for")
        tensors = _list_together(source, chosen, fetch)
    unread = sorted(set(weights) - set(chosen))
    return Listing(source, tensors, (f"Not read: {_some(unread)}.",) if unread else ())


def _choose(source: str, names: list[str], all_weights: list[str]) -> list[str]:
    """Return one index, or the weight files to read together."""
    if main := [name for name in MAIN_FILES if name in names]:
        return main[:1]
    indexes = [name for name in names if _INDEX.fullmatch(name)]
    if len(indexes) > 1:
        raise InputError(f"{source} holds several checkpoints: {_some(indexes)}. Name one of them.")
    if chosen := indexes or [name for name in names if name.endswith(_WEIGHTS)]:
        return chosen
    if all_weights:
        raise NotFoundError(
            f"{source} has safetensors files only in subfolders: {_some(all_weights)}. "
            "Give the local path of one subfolder or file; `hf download` fetches a hub model."
        )
    raise NotFoundError(
        f"{source} holds no .safetensors file. If the weights are in another format, convert "
        "them, or load the model in Python and pass it to nv.analyze."
    )


def _read_index(path: Path) -> dict[str, str]:
    """Return the shard that holds each tensor."""
    if path.stat().st_size > _MAX_INDEX_BYTES:
        raise InputError(f"{path} is over {_MAX_INDEX_BYTES:,} bytes, too large for an index.")
    try:
        shard_of = dict(json.loads(path.read_bytes())["weight_map"])
        # Windows rules treat both kinds of slash as separators.
        shards = [PureWindowsPath(shard) for shard in set(shard_of.values())]
    except (ValueError, TypeError, KeyError, RecursionError):
        shards = []
    if not shards:
        raise InputError(
            f"{path} is damaged: an index is JSON with a weight_map of tensors to files. "
            "Download or save it again."
        )
    for shard in shards:
        if shard.anchor or ".." in shard.parts or not str(shard).isprintable():
            raise InputError(
                f"{path} names {shard.as_posix()!r}, which is outside its folder. "
                "Keep the shards beside the index."
            )
    return shard_of


def _list_indexed(shard_of: dict[str, str], fetch: Fetch) -> list[Tensor]:
    tensors = {
        tensor.name: tensor
        for shard in sorted(set(shard_of.values()))
        for tensor in list_file(fetch(shard))
        if shard_of.get(tensor.name, shard) == shard
    }
    for name, shard in shard_of.items():
        if name not in tensors:
            raise InputError(
                f"the index puts {name!r} in {fetch(shard)}, which does not hold it. "
                "The files come from different saves: download or save them again."
            )
    return list(tensors.values())


def _list_together(source: str, files: list[str], fetch: Fetch) -> list[Tensor]:
    tensors, file_of = [], dict[str, str]()
    for file in files:
        for tensor in list_file(fetch(file)):
            if file_of.setdefault(tensor.name, file) != file:
                raise InputError(
                    f"{source} holds several checkpoints: {file_of[tensor.name]} and {file} both "
                    f"have {tensor.name!r}. Give the path of one file."
                )
            tensors.append(tensor)
    return tensors


def _numbered_shards(names: list[str]) -> list[str]:
    """Return every shard that names like model-00001-of-00003.safetensors imply."""
    matches = [match for name in names if (match := _SHARD.fullmatch(name))]
    first = 0 if any(int(match[2]) == 0 for match in matches) else 1
    digits = min((len(match[2]) for match in matches), default=0)
    series = {(match[1], match[3], match[4]) for match in matches}
    return [
        f"{stem}{number:0{digits}}-of-{count}{suffix}"
        for stem, count, suffix in series
        for number in range(first, first + int(count))
    ]


def _require(source: str, shards: list[str], present: Collection[str], why: str) -> None:
    if missing := sorted(set(shards) - set(present)):
        raise NotFoundError(
            f"{source} is missing a shard that {why}: {_some(missing)}. "
            "Finish the download or copy, or give the path of one file."
        )


def _some(names: list[str], limit: int = 4) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
