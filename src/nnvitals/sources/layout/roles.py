"""What a layer does in its model, from its name where the container does not say."""

import re
from collections.abc import Collection, Sequence

from nnvitals.sources.tensor import Role, Tensor

# What Flax and PEFT insert into a name, and the suffix of the tensor itself.
_DECORATION = re.compile(
    r"^params\.|\.(base_layer|original_module|modules_to_save\.\w+)(?=\.)|\.(weight|kernel)$"
)
_RECURRENT = re.compile(r"(^|\.)weight_(ih|hh|hr)(_l\d+)?(_reverse)?$|(^|\.)recurrent_kernel$")
_EMBEDDING = re.compile(
    r"(^|\.)(wte|wpe|shared|(token|position)_embd|token_types|codebook|(\w+_)?emb(ed(dings?)?)?(_table|_layer)?"
    r"|emb(ed)?_(in|tok|pos|tokens(_per_layer)?|positions))(\.\d+)?$"
)
_HEAD = re.compile(
    r"(^|\.)(lm_head(\.decoder)?|head(\.fc)?|(?!pre_)(\w+_)?classifier(\.out_proj)?|score|embed_out"
    r"|qa_outputs|vocab_projector|predictions\.decoder|seq_relationship|unembed)$"
    r"|(^|\D\.)output_layer$|^((model|module)\.)*(output|proj_out)$"
)
_HEAD_STEP = re.compile(r"(?:^|\.)(?:classifier|head)\.(\d{1,9})$")
_PLAIN_OUTPUT = re.compile(r"((model|module)\.)*(fc|linear|out|fc_out|decoder)_?\d*")
_ROUTER = re.compile(r"(^|\.)(router(\.\w+)?|shared_expert_gate|ffn_gate_inp\w*)$")


def assign_roles(weights: Sequence[Tensor], all_names: Collection[str]) -> list[Role]:
    """Return the role of each weight of a model whose tensors are called `all_names`."""
    names = [_DECORATION.sub("", tensor.name) for tensor in weights]
    heads = _heads(names, weights)
    gates = {name.partition(".experts.")[0] + ".gate" for name in all_names if ".experts." in name}
    gates = {_DECORATION.sub("", name) for name in gates}

    def role(tensor: Tensor, name: str) -> Role:
        if len(tensor.shape) > 2:
            return "conv"
        has_bias = tensor.leaf == "weight" and f"{tensor.module}.bias" in all_names
        may_be_table = not tensor.role and not has_bias
        if tensor.role == "embedding" or (may_be_table and _EMBEDDING.search(name)):
            return "embedding"
        in_cell = tensor.sibling("recurrent_kernel") in all_names
        if tensor.role == "recurrent" or in_cell or _RECURRENT.search(name):
            return "recurrent"
        if name in gates or _ROUTER.search(name):
            return "router"
        return "head" if name in heads else "dense"

    return [role(tensor, name) for tensor, name in zip(weights, names, strict=True)]


def _heads(names: list[str], weights: Sequence[Tensor]) -> set[str]:
    heads = {name for name in names if _HEAD.search(name)}
    if steps := {name: int(match[1]) for name in names if (match := _HEAD_STEP.search(name))}:
        heads.add(max(steps, key=steps.__getitem__))

    # Training code often keeps the whole model under one name, such as "net".
    tops = {name.partition(".")[0] for name in names}
    wrapper = f"{tops.pop()}." if len(tops) == 1 else ""
    # "fc2" may be any layer of a small network: it is the last if no matrix takes its output.
    sides = [tensor.shape[:: -1 if tensor.axes == "io" else 1] for tensor in weights]
    taken = {shape[1] for shape in sides if len(shape) == 2}
    last = [
        name
        for name, shape in zip(names, sides, strict=True)
        if _PLAIN_OUTPUT.fullmatch(name.removeprefix(wrapper)) and shape[0] not in taken
    ]
    if last and not heads and len(names) > 1:
        heads.add(max(last, key=lambda name: (len(name), name)))
    return heads
