"""Splitting fused QKV and gate/up matrices, for architectures whose arrangement is known."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvitals.sources.layout.arrange import Labelled
from nnvitals.sources.tensor import Config, Reader, Tensor

FUSED = re.compile(
    r"(?:^|\.)(c_attn|query_key_value|W?qkv(?:_proj)?|attn_qkv|W_pack|gate_up_proj)(?:\.weight)?$"
    r"|(?:^|\.)(in_proj_weight)$"
)
_THIRDS = re.compile(r"modernbert|mpt|dbrx|baichuan|(vit|deit|beit|swin)_.*|blip(-2)?|sam")
_HALVES = re.compile(
    r"phi[34](_.*)?|glm.*|mixtral|qwen[23].*moe.*|qwen3_next|deepseek_v[23]|olmoe|llama4.*"
)


class Fusion(NamedTuple):
    """The outputs come in `groups` runs, each holding these pieces in these proportions."""

    pieces: dict[str, int]
    groups: int = 1
    axis: int = 0  # of the outputs


@dataclass(frozen=True)
class Piece:
    fused: Reader
    length: int
    fusion: Fusion
    within: slice  # each run

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        axis = self.fusion.axis
        whole = np.moveaxis(self.fused.rows(0, self.length), axis, 0)
        piece = whole.reshape(self.fusion.groups, -1, whole.shape[1])[:, self.within]
        return np.moveaxis(piece.reshape(-1, whole.shape[1]), 0, axis)[start:stop]


def split_fused(parts: Labelled, config: Config, stated: str | None) -> Labelled:
    """Return the pieces of a tensor's matrices, or none if their places are not known."""
    return [
        (label + piece_label, piece)
        for label, matrix in parts
        for piece_label, piece in _split(matrix, config, stated)
    ]


def _split(matrix: Tensor, config: Config, stated: str | None) -> Labelled:
    if len(matrix.shape) > 2 or matrix.rank:
        return []
    try:
        fusion = _fusion(matrix, {**config, **config.get("text_config", {})}, stated)
        if not fusion:
            return []
        unit, spare = divmod(matrix.shape[fusion.axis], fusion.groups * sum(fusion.pieces.values()))
    except (KeyError, TypeError, ZeroDivisionError):  # the config lacks what its model needs
        return []
    if spare or type(unit) is not int or min(unit, fusion.groups, *fusion.pieces.values()) < 1:
        return []
    pieces, start = [], 0
    for label, share in fusion.pieces.items():
        shape = list(matrix.shape)
        shape[fusion.axis] = fusion.groups * share * unit
        reader = Piece(matrix.reader, matrix.shape[0], fusion, slice(start, start + share * unit))
        pieces.append(
            (f".{label}", replace(matrix, shape=tuple(shape), reader=reader, scattered=True))
        )
        start += share * unit
    return pieces


def _fusion(matrix: Tensor, config: Config, stated: str | None) -> Fusion | None:
    match = FUSED.search(matrix.name)
    name, (rows, columns) = match and (match[1] or match[2]), matrix.shape
    model = str(config.get("model_type") or config.get("architecture"))  # the second is timm's
    thirds = Fusion(dict.fromkeys("qkv", 1))
    if name == "gate_up_proj":
        return _gate_and_up(matrix, model, config, stated)
    if name == "in_proj_weight" or (_THIRDS.fullmatch(model) and rows == 3 * columns):
        return thirds if rows == 3 * columns else None
    if name == "c_attn" and model in ("gpt2", "openai-gpt"):
        by_width = {3 * rows: "qkv", 2 * rows: "kv"}  # cross-attention has its own q_attn
        return Fusion(dict.fromkeys(by_width[columns], 1), axis=1)

    heads = config.get("num_attention_heads") or config["n_head"]
    by_head = thirds._replace(groups=heads)
    if model == "falcon" and config.get("new_decoder_architecture"):
        groups = config.get("num_kv_heads") or heads
        return Fusion({"q": heads // groups, "k": 1, "v": 1}, groups)
    if model in ("falcon", "gpt_bigcode") and "crossattention" not in matrix.name:
        return Fusion({"q": heads, "k": 1, "v": 1}) if config.get("multi_query", True) else by_head
    if model in ("gpt_neox", "gpt_neox_japanese", "bloom", "persimmon"):
        return by_head
    if name == "qkv_proj" and re.match(r"phi[34]($|_)", model):
        shared = config.get("num_key_value_heads") or heads
        return Fusion({"q": heads, "k": shared, "v": shared})
    return None


def _gate_and_up(matrix: Tensor, model: str, config: Config, stated: str | None) -> Fusion | None:
    if not (model == "gpt_oss" or _HALVES.fullmatch(model)):
        return None
    # The outputs are whichever side is not the hidden size. Qwen3-VL has been saved both ways.
    sides = [1 - axis for axis in (0, 1) if matrix.shape[axis] == config.get("hidden_size")]
    if stated:
        sides = [stated.replace("s", "").index("o")]
    elif len(sides) != 1 and not model.startswith("qwen3_vl"):
        sides = [int(model.startswith(("gpt_oss", "llama4")) and ".experts." in matrix.name)]
    if len(sides) != 1:
        return None
    groups = matrix.shape[sides[0]] // 2 if model == "gpt_oss" else 1
    return Fusion({"gate": 1, "up": 1}, groups, sides[0])
