"""Tensors that are not layers at all, by name."""

import re
from collections.abc import Mapping
from functools import lru_cache

from nnvitals.sources.tensor import OPTIMIZER_STATE, Tensor

# Matrices that training does not learn, by name.
_STATE = {
    "attention mask": (
        r"\b(attn|(cross)?attention)\.(masked_)?bias$|(causal|attn|attention)_mask$|\btril$"
    ),
    "mask": r"(^|[._])mask$",
    "index table": r"(position|token_type)_ids$|position_index$|attention_bias_idxs$",
    "fixed table": (
        r"\b(inv_freq|freqs_cis|(cos|sin)_cached?(_\w+)?|mel_filters|pe|relative_coords_table"
        r"|rotary_emb\.weight|embed_positions\._?(weights|float_tensor)|featurizer\.fb"
        r"|(mel|forward|inverse)_basis|mel_scale\.fb|i?stft\.weight)$"
    ),
    "fixed noise": r"\b(fixed_(noise|z|latents?)|noise_const)$",
    "running statistic": r"\b((running|moving)_(mean|var\w*)|num_batches_tracked)$",
    OPTIMIZER_STATE: r"\b((max_)?exp_avg(_sq)?|momentum_buffer|square_avg)$",
}
# Learned tensors that multiply no input, by name.
_NOT_LAYERS = {
    "position table": (
        r"relative_(attention_bias|position_bias_table)|\b(rel_pos_[hw]|attention_biases)$"
        r"|pos(ition(al)?)?_?emb(ed(dings?)?)?$|\b(attn_rel_b\.weight|emb_rel_[kv]|rel_embedding)$"
        r"|relpos_bias"
    ),
    "factor of a kind of adapter that is not decoded": r"lora_(\w+_)?[ab]$|\b(lokr|hada)_[wt]\d",
    "learned token": r"(cls|mask|dist|reg|register|query)_tokens?$",
    "bias": r"(^|[._])bias(es|_[kuv])?$",
    "state-space decay rates": r"\b(A_log|ssm_a)$",
    "normalisation gain": (
        r"(^|\.)(\w*(layer_?norm|_norm)|norm|ln)_?\d*\.weight$|\b(scale|gamma|beta)$"
    ),
}


def untrained_state(tensor: Tensor) -> str | None:
    """Name what this tensor is, if it is not a parameter of the model."""
    if tensor.name.startswith("batch_stats."):
        return "running statistic"
    return _state(tensor.ending) or ("buffer, not a parameter" if tensor.buffer else None)


def not_a_layer(tensor: Tensor) -> str | None:
    """Name what this parameter is, if it multiplies no input."""
    if tensor.size == 0:
        return "empty tensor"
    return None if tensor.role in ("dense", "conv") else _not_a_layer(tensor.ending)


@lru_cache(maxsize=4096)
def _state(ending: str) -> str | None:
    return _first_match(_STATE, ending)


@lru_cache(maxsize=4096)
def _not_a_layer(ending: str) -> str | None:
    return _first_match(_NOT_LAYERS, ending)


def _first_match(patterns: Mapping[str, str], ending: str) -> str | None:
    return next((why for why, pattern in patterns.items() if re.search(pattern, ending)), None)
