"""Reading from a layer's name which block it is in, and what kind of layer it is there."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_FIRST_INDEX = re.compile(r"(?:^|[./])\d+(?=[./]|$)")
_NUMBERED_PART = re.compile(r"\d+(?=[./]|$)")
# Stages hold blocks of their own: stages.1.layers.2, down_blocks.0.resnets.1
_INNER_INDEX = re.compile(r"(?:[./]\w*(?:layers|blocks|resnets|attentions)[./]\d+(?=[./]|$))*")
_EXPERT = re.compile(r"(experts?[./_])\d+|(?<=:)[\d,]+$")


class Place(NamedTuple):
    block: str  # empty for a layer outside the numbered blocks
    kind: str


def place_of(name: str) -> Place:
    """Split a name after the number of its block. Experts and slices are of one kind.

    >>> place_of("model.layers.3.mlp.experts.7.up_proj")
    Place(block='model.layers.3', kind='mlp.experts.*.up_proj')
    """
    if not (index := _FIRST_INDEX.search(name) or _NUMBERED_PART.search(name)):
        return Place("", name)
    end = (_INNER_INDEX.match(name, index.end()) or index).end()
    block, rest = name[:end], name[end + 1 :]
    return Place(block, _EXPERT.sub(r"\1*", rest) or re.sub(r"\d+$", "*", block))


def by_kind(names: Sequence[str]) -> dict[str, list[int]]:
    """The positions in `names` of each kind of layer."""
    groups = defaultdict(list)
    for position, name in enumerate(names):
        groups[place_of(name).kind].append(position)
    return groups


def short_labels(names: Sequence[str]) -> list[str]:
    """Leave out the words that all blocks share: h.0 and h.1 become 0 and 1."""
    parts = [re.findall(r"\d+|[^\d./_]+", name) for name in names]
    shared = set.intersection(*map(set, parts)) if parts else set()
    for letters in 0, 3, None:  # of the other words: as few as tell the blocks apart
        kept = (
            [p if p.isdigit() else p[:letters] for p in own if p.isdigit() or p not in shared]
            for own in parts
        )
        labels = [".".join(filter(None, own)) for own in kept]
        if len(set(labels)) == len(labels):
            return labels
    return list(names)
