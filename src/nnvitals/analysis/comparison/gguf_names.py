"""The names that llama.cpp gives a model's layers, from the table in its own package."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from nnvitals.extras import require

_GGUF_NAME = re.compile(r"blk\.\d+\.(attn|ffn|ssm)_")
# A block's number, and perhaps an expert's.
_NUMBERED = re.compile(r"(.*?\.)(\d+)(\..*?)(?:(?<=experts)(\.\d+)(\..*)|(\.\d+))?")


def is_gguf(names: Collection[str]) -> bool:
    return any(map(_GGUF_NAME.match, names))


def in_gguf_terms(spellings: Mapping[str, str], present: Collection[str]) -> dict[str, str]:
    """Respell each name as the one of those `present` that it would have been converted to."""
    gguf = require("gguf", extra="gguf", to="pair a GGUF file's names with another format's")
    table = defaultdict(set)
    for mappings in gguf.TensorNameMap.mappings_cfg, gguf.TensorNameMap.block_mappings_cfg:
        for tensor, originals in mappings.items():
            for original in originals:
                table[original].add(gguf.TENSOR_NAMES[tensor])
    known = set(present)

    def respelled(name: str) -> str:
        template, block, expert = name, "", ""
        if match := _NUMBERED.fullmatch(name):
            template, block = f"{match[1]}{{bid}}{match[3]}{match[5] or ''}", match[2]
            expert = match[4] or match[6] or ""
        for key in template, f"model.{template}", f"transformer.{template}", _unwrapped(template):
            found = {one.replace("{bid}", block) + expert for one in table[key]} & known
            if len(found) == 1:
                return str(found.pop())
        return name

    return {name: respelled(spelling) for name, spelling in spellings.items()}


def _unwrapped(name: str) -> str:
    """Drop what a task's head or a multimodal wrapper puts before the language model's names."""
    return re.sub(r"^(\w*bert\w*)\.|language_model\.", "", name)
