"""Which tensors are matrices or kernels, and which are not layers at all."""

import re
from collections.abc import Mapping, Sequence

from nnvitals.sources.tensor import Tensor

_SHORT_KERNEL = 16
_NOT_TORCH_KERNEL = re.compile(r"\bkernel\b|\bexperts\.\w*[a-z]\w*(\.weight)?$")
_UNKNOWN = "layout unknown: not a matrix, nor clearly a kernel in torch's order (out, in, *kernel)"

# Matrices that training does not learn, by name.
_STATE = {
    "attention mask": (
        r"\b(attn|(cross)?attention)\.(masked_)?bias$|(causal|attn|attention)_mask$|\btril$"
    ),
    "mask": r"(^|[._])mask$",
    "index table": r"(position|token_type)_ids$|position_index$|attention_bias_idxs$",
    "fixed table": r"\b(inv_freq|freqs_cis|(cos|sin)_cached|mel_filters|pe|relative_coords_table)$",
    "running statistic": r"\b(running_mean|running_var|num_batches_tracked)$",
    "optimizer state": r"\b((max_)?exp_avg(_sq)?|momentum_buffer|square_avg)$",
}
# Learned tensors that multiply no input, by name.
_NOT_LAYERS = {
    "position table": (
        r"relative_(attention_bias|position_bias_table)|\b(rel_pos_[hw]|attention_biases)$"
        r"|pos(ition(al)?)?_emb(ed(dings?)?)?$"
    ),
    "learned token": r"(cls|mask|dist|reg|register|query)_tokens?$",
    "bias": r"(^|[._])bias(es|_[kuv])?$",
    "state-space decay rates": r"\bA_log$",
    "normalisation gain": r"(^|\.)(\w*(layer_?norm|_norm)|norm|ln)_?\d*\.weight$",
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


class Layouts:
    """Judges the axes of each tensor of one checkpoint, in the light of the others."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._biases = {t.module: t.shape for t in tensors if t.leaf == "bias"}
        self._batch_norms = {t.shape for t in tensors if t.leaf == "running_mean"}

    def obstacle(self, tensor: Tensor) -> str | None:
        """Why this tensor of two or more axes is not a weight matrix or kernel, if it is not."""
        if tensor.size == 0:
            return "empty tensor"
        if tensor.role in ("dense", "conv"):
            return None
        if reason := _first_match(_NOT_LAYER_PATTERNS, tensor):
            return reason
        if len(tensor.shape) == 2 or self._is_torch_kernel(tensor):
            return None
        if len(tensor.shape) == 3 and "experts" in tensor.name:
            return "stacked experts: pass them as separate matrices"
        return _UNKNOWN

    def _is_torch_kernel(self, tensor: Tensor) -> bool:
        """Tell convolutions from stacks of matrices, and from Keras's channels-last kernels."""
        first, second, *kernel = tensor.shape
        if len(kernel) > 3 or _NOT_TORCH_KERNEL.search(tensor.name):
            return False
        longest = max(kernel)
        short, square = longest <= _SHORT_KERNEL, len(kernel) > 1 and min(kernel) == longest
        if tensor.leaf != "weight":  # nothing says that torch wrote it
            if first == second <= _SHORT_KERNEL and len(kernel) > 1:  # may be (k, k, in, out)
                return square and longest < first
            return (short and square) or ((short or square) and longest < first)
        per_channel = self._biases.get(tensor.module) in ((first,), (second,))
        # Filters are often of odd length, and the widths of stacked matrices hardly ever.
        is_filter = "conv" in tensor.name or longest % 2 == 1 or (first,) in self._batch_norms
        long_filter = len(kernel) == 1 and is_filter
        patch = square and first != second
        return short or patch or per_channel or long_filter or longest <= first


def _first_match(patterns: Mapping[str, re.Pattern[str]], tensor: Tensor) -> str | None:
    return next((why for why, pattern in patterns.items() if pattern.search(tensor.name)), None)
