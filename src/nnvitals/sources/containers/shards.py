"""One checkpoint in several files."""

import re
from dataclasses import replace

from nnvitals.errors import InputError
from nnvitals.sources.containers.formats import list_file
from nnvitals.sources.storage.files import File, Folder, LocalFolder, inside, parsing, read_json
from nnvitals.sources.tensor import Listing

# A variant such as fp16 may follow "index". The second form is that of Keras.
INDEX = re.compile(
    r".*(?P<suffix>\.(safetensors|bin|h5|msgpack))\.index(\.\w+)?\.json|.*\.weights\.json"
)
SHARD = re.compile(r"(.*-)(\d{1,6})-of-(\d{1,6})(\D.*)")
# What each rank of DeepSpeed, Megatron or Meta's Llama code saves.
_RANK = re.compile(r"(.*(?:zero_pp_rank_|mp_rank_|consolidated\.))\d+(.*(?:\.pth?|/))")


def read_index(file: File) -> dict[str, str]:
    """Return the shard that holds each tensor."""
    weight_map = read_json(file).get("weight_map")
    with parsing(file):
        if not isinstance(weight_map, dict) or not weight_map:
            raise ValueError("an index is JSON with a weight_map of tensors to files")
        if file.label.endswith(".weights.json"):  # it maps each layer to one file or several
            lists = ([files] if isinstance(files, str) else files for files in weight_map.values())
            weight_map = {name: name for files in lists for name in files}
        paths = {shard: inside(shard, file.label) for shard in set(weight_map.values())}
        return {name: paths[shard] for name, shard in weight_map.items()}


def list_indexed(folder: Folder, shard_of: dict[str, str]) -> Listing:
    shards = sorted(set(shard_of.values()))
    if not shards[0].endswith((".safetensors", ".bin")):  # other indexes spell names their own way
        return list_together(folder, shards)
    tensors = {
        tensor.name: tensor
        for shard in shards
        for tensor in list_file(folder.file(shard), folder).tensors
        if shard_of.get(tensor.name, shard) == shard
    }
    for name, shard in shard_of.items():
        if name not in tensors:
            raise InputError(
                f"the index puts {name!r} in {folder.label}/{shard}, which does not hold it. "
                "The files come from different saves: download or save them again."
            )
    return Listing(folder.label, list(tensors.values()))


def list_together(folder: Folder, names: list[str]) -> Listing:
    listings, file_of = [], dict[str, str]()
    for name in names:
        listings.append(list_file(folder.file(name), folder))
        for tensor in listings[-1].tensors:
            if file_of.setdefault(tensor.name, name) != name:
                raise InputError(
                    f"{folder.label} holds several checkpoints: {file_of[tensor.name]} and {name} "
                    f"both have {tensor.name!r}. Give the path of one file."
                )
    tensors = [tensor for listing in listings for tensor in listing.tensors]
    return replace(listings[0], source=folder.label, tensors=tensors)


def numbered_shards(names: list[str]) -> list[str]:
    """Return every shard that names like model-00001-of-00003.safetensors imply."""
    matches = [match for name in names if (match := SHARD.fullmatch(name))]
    first = 0 if any(int(match[2]) == 0 for match in matches) else 1
    digits = min((len(match[2]) for match in matches), default=0)
    series = {(match[1], match[3], match[4]) for match in matches}
    return [
        f"{stem}{number:0{digits}}-of-{count}{suffix}"
        for stem, count, suffix in series
        for number in range(first, first + max(int(count), 1))
    ]


def refuse_slices(folder: Folder, name: str) -> None:
    """Refuse what one rank of several saved: a slice's spectrum is not its layer's."""
    if re.search(r"mp_rank_\d+(_\d+)?$", folder.label) and isinstance(folder, LocalFolder):
        folder, name = LocalFolder(folder.path.parent), f"{folder.path.name}/"
    if not _RANK.fullmatch(name):
        return
    peers = [n for n in folder.names() if _RANK.sub(r"\1\2", n) == _RANK.sub(r"\1\2", name)]
    if len(peers) < 2 and "zero_pp" not in name:  # a lone rank holds whole layers
        return
    raise InputError(
        f"{folder.label} holds slices of each layer, one for each rank ({name}), and their spectra "
        "are not the layer's. Merge them first, with DeepSpeed's zero_to_fp32.py or your "
        "framework's converter to the Hugging Face format."
    )
