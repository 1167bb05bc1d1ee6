"""Tensors that are not layers at all, by name."""

import re
from collections.abc import Mapping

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
    "running statistic": r"\b((running|moving)_(mean|var\w*)|num_batches_tracked)$|^batch_stats\.",
    OPTIMIZER_STATE: r"\b((max_)?exp_avg(_sq)?|momentum_buffer|square_avg)$",
}
# Learned tensors that multiply no input, by name.
_NOT_LAYERS = {
    "position table": (
        r"relative_(attention_bias|position_bias_table)|\b(rel_pos_[hw]|attention_biases)$"
        r"|pos(ition(al)?)?_?emb(ed(dings?)?)?$|\b(attn_rel_b\.weight|emb_rel_[kv]|rel_embedding)$"
        r"|relpos_bias"
    ),
    "learned token": r"(cls|mask|dist|reg|register|query)_tokens?$",
    "bias": r"(^|[._])bias(es|_[kuv])?$",
    "state-space decay rates": r"\b(A_log|ssm_a)$",
    "normalisation gain": (
        r"(^|\.)(\w*(layer_?norm|_norm)|norm|ln)_?\d*\.weight$|\b(scale|gamma|beta)$"
    ),
}
_STATE_PATTERNS, _NOT_LAYER_PATTERNS = (
    {reason: re.compile(pattern) for reason, pattern in table.items()}
    for table in (_STATE, _NOT_LAYERS)
)


def untrained_state(tensor: Tensor) -> str | None:
    """Name what this tensor is, if it is not a parameter of the model."""
    return _first_match(_STATE_PATTERNS, tensor) or (
        "buffer, not a parameter" if tensor.buffer else None
    )


def not_a_layer(tensor: Tensor) -> str | None:
    """Name what this parameter is, if it multiplies no input."""
    if tensor.size == 0:
        return "empty tensor"
    return None if tensor.role in ("dense", "conv") else _first_match(_NOT_LAYER_PATTERNS, tensor)


def _first_match(patterns: Mapping[str, re.Pattern[str]], tensor: Tensor) -> str | None:
    return next((why for why, pattern in patterns.items() if pattern.search(tensor.name)), None)
