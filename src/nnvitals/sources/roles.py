"""What a layer does in its model, from its name where the container does not say."""

import re
from collections.abc import Sequence

from nnvitals.sources.tensor import Role, Tensor

_RECURRENT = re.compile(r"(^|\.)weight_(ih|hh|hr)(_l\d+)?(_reverse)?$")
_EMBEDDING = re.compile(
    r"(^|\.)(wte|wpe|shared|token_embd|(\w+_)?emb(ed(dings?)?)?(_table)?"
    r"|embed_(in|tokens|positions)|(embed_tokens|embeddings)\.\d+)$"
)
_HEAD = re.compile(
    r"(^|\.)(lm_head(\.decoder)?|head(\.fc)?|(?!pre_)(\w+_)?classifier(\.out_proj)?|score|embed_out"
    r"|qa_outputs|vocab_projector|predictions\.decoder|seq_relationship|output_layer|unembed)$"
    r"|^((model|module|_orig_mod)\.)*(output|proj_out)$"
)
_CLASSIFIER_STEP = re.compile(r"(?:^|\.)classifier\.(\d{1,9})$")
_LAST_DENSE = re.compile(r"((model|module|_orig_mod)\.)*fc")
_ROUTER = re.compile(r"(^|\.)(router(\.\w+)?|shared_expert_gate)$")


def assign_roles(tensors: Sequence[Tensor]) -> list[Role]:
    """Return the role of each weight tensor of one model."""
    names = [re.sub(r"\.(weight|kernel)$", "", tensor.name) for tensor in tensors]
    steps = {name: int(match[1]) for name in names if (match := _CLASSIFIER_STEP.search(name))}
    heads = {max(steps, key=steps.__getitem__)} if steps else set()
    # "fc" names the output of most convolutional networks, but any layer of a perceptron.
    if any(len(tensor.shape) == 4 for tensor in tensors):
        heads.update(filter(_LAST_DENSE.fullmatch, names))
    gates = {name.partition(".experts.")[0] + ".gate" for name in names if ".experts." in name}

    def role(tensor: Tensor, name: str) -> Role:
        if len(tensor.shape) > 2:
            return "conv"
        if tensor.role == "embedding" or (not tensor.role and _EMBEDDING.search(name)):
            return "embedding"
        if _RECURRENT.search(name):
            return "recurrent"
        if name in gates or _ROUTER.search(name):
            return "router"
        return "head" if name in heads or _HEAD.search(name) else "dense"

    return [role(tensor, name) for tensor, name in zip(tensors, names, strict=True)]
