"""ONNX. The node that uses a tensor says whether it is a weight, of what kind, and its scale."""

import re
from dataclasses import replace
from typing import NamedTuple

from nnvitals.sources.containers.onnx_graph import Graph, Node
from nnvitals.sources.recipes import Linear, PackedRows
from nnvitals.sources.storage.files import File, Folder
from nnvitals.sources.tensor import CONSUMED, Listing, Role, Tensor, renamed


class Use(NamedTuple):
    """Which inputs of an operator are a weight, its scale and its zero point."""

    role: Role
    weight: int
    scale: int | None = None
    zero: int | None = None
    leaf: str = "weight"


_RECURRENT = [Use("recurrent", 1, leaf="weight_ih"), Use("recurrent", 2, leaf="weight_hh")]
_USES = {
    **dict.fromkeys(["MatMul", "FusedMatMul", "Gemm"], (Use("dense", 1), Use("dense", 0))),
    **dict.fromkeys(["FusedGemm", "Attention"], (Use("dense", 1),)),
    **dict.fromkeys(["Conv", "ConvTranspose", "FusedConv", "DeformConv"], (Use("conv", 1),)),
    **dict.fromkeys(["LSTM", "GRU", "RNN"], _RECURRENT),
    **dict.fromkeys(["QLinearMatMul", "QGemm"], (Use("dense", 3, 4, 5),)),
    **dict.fromkeys(["MatMulNBits", "DynamicQuantizeMatMul"], (Use("dense", 1, 2, 3),)),
    "Gather": [Use("embedding", 0)],
    "EmbedLayerNormalization": [Use("embedding", i) for i in (2, 3, 4)],
    "MatMulInteger": [Use("dense", 1, None, 3)],
    "MatMulIntegerToFloat": [Use("dense", 1, 3, 5)],
    "QAttention": [Use("dense", 1, 4, 7)],
    "ConvInteger": [Use("conv", 1, None, 3)],
    "QLinearConv": [Use("conv", 3, 4, 5)],
    "DynamicQuantizeLSTM": [
        Use("recurrent", 1, 8, 9, "weight_ih"),
        Use("recurrent", 2, 10, 11, "weight_hh"),
    ],
}
_SEEN_THROUGH = ("Identity", "Cast", "CastLike", "Transpose", "DequantizeLinear", "QuantizeLinear")
_LONGEST_CHAIN = 8
_NAMED_WEIGHT = re.compile(r"(^|[./])\w*(weight|kernel)\w*$")


def list_tensors(file: File, folder: Folder) -> Listing:
    graph = Graph(file, folder)
    weights: dict[str, tuple[Tensor, str]] = {}
    for node in graph.nodes:
        for use in _USES.get(node.op, ()):
            if (weight := _weight(graph, node, use)) and weight.name not in weights:
                weights[weight.name] = weight, _better_name(weight.name, node, use)
    consumed = {
        part.name
        for weight, _ in weights.values()
        if isinstance(weight.recipe, Linear | PackedRows)
        for part in (weight.recipe.scale, weight.recipe.zero)
        if part
    }
    tensors, names = [], []
    for name, tensor in graph.stored.items():
        if name in consumed:
            tensor = replace(tensor, aside=CONSUMED)
        elif not (tensor.problem or _NAMED_WEIGHT.search(name)):
            fate = f"used by {graph.user[name].op}" if name in graph.user else "unused"
            tensor = replace(tensor, problem=f"not the weight of any layer ({fate})")
        tensor, name = weights.get(name, (tensor, name))
        tensors.append(tensor)
        names.append(name)
    return Listing(file.label, renamed(tensors, names))


def _weight(graph: Graph, node: Node, use: Use) -> Tensor | None:
    """Follow an input back to the stored tensor that it comes from, if there is one."""
    name, between = node.input(use.weight), list[Node]()
    while (
        (maker := graph.maker.get(name))
        and maker.op in _SEEN_THROUGH
        and len(between) < _LONGEST_CHAIN
    ):
        name = maker.input(0)
        between.append(maker)
    if use.role == "embedding" and name not in graph.stored:  # Constant nodes hold lookup tables
        return None
    if not (tensor := graph.constant(name)) or len(tensor.shape) < 2:
        return None
    axes = _axes(node, use, len(tensor.shape))
    for step in between:
        if step.op == "Transpose" and axes:
            order = step.integers("perm") or list(reversed(range(len(axes))))
            axes = "".join(axes[order.index(axis)] for axis in range(len(axes)))
    if not axes:
        return None
    tensor = replace(tensor, role=use.role, axes=axes)
    if tensor.dtype in ("float64", "float32", "float16", "bfloat16"):
        return tensor
    return replace(tensor, recipe=_recipe(graph, node, use, tensor, between))


def _axes(node: Node, use: Use, count: int) -> str | None:
    if use.role == "conv":
        return "oi" + "k" * (count - 2)
    if use.role == "embedding":
        return "io" if count == 2 and node.integer("axis", 0) == 0 else None
    if node.op == "MatMulNBits":
        return "oi"
    transposed = node.integer("transB" if use.weight else "transA", 0)
    outputs_first = bool(transposed) != (use.weight == 0 or node.op in ("LSTM", "GRU", "RNN"))
    return "s" * (count - 2) + ("oi" if outputs_first else "io")


def _recipe(graph: Graph, node: Node, use: Use, codes: Tensor, between: list[Node]) -> object:
    after = graph.user.get(node.outputs[0])
    if node.op == "Gather" and after and after.op == "DequantizeLinear":
        between = [*between, after]
    if between and (step := between[-1]).op == "DequantizeLinear":
        scale, zero = step.input(1), step.input(2)
        axis, block = step.integer("axis", 1), step.integer("block_size", 0)
    elif node.op == "Gather":  # the codes go on to an integer operator, which scales its product
        scale, zero = (_named_part(graph, codes, part) for part in ("scale", "zero_point"))
        scale, axis, block = zero and scale, 1, 0
    elif not between:
        scale, zero = node.input(use.scale), node.input(use.zero)
        scale = scale or (_later_scale(graph, codes, after) if "Integer" in node.op else "")
        axis, block = str(codes.axes).index("o"), 0
    else:
        return None
    scales, zeros = graph.constant(scale), graph.constant(zero)
    if not scales or (zero and not zeros) or (after in between and scales.size > 1):
        return None
    if node.op == "MatMulNBits":
        sizes = (node.integer(name, 0) for name in ("N", "K", "block_size"))
        return None if node.input(4) else PackedRows(scales, zeros, node.integer("bits", 4), *sizes)
    return Linear(scales, zeros, axis, block)


def _named_part(graph: Graph, codes: Tensor, part: str) -> str:
    """ONNX Runtime's quantiser names the parts of X_quantized after X."""
    name = f"{codes.name.removesuffix('_quantized')}_{part}"
    return name if name in graph.stored else ""


def _later_scale(graph: Graph, codes: Tensor, cast: Node | None) -> str:
    """An integer product is cast, then multiplied by the input's scale times the weight's."""
    if named := _named_part(graph, codes, "scale"):
        return named
    product = graph.user.get(cast.outputs[0]) if cast and cast.op == "Cast" else None
    makers = [graph.maker.get(name) for name in product.inputs] if product else []
    factors = [name for maker in makers if maker and maker.op == "Mul" for name in maker.inputs]
    fixed = [name for name in factors if name in graph.stored]
    return fixed[0] if len(fixed) == 1 else ""


def _better_name(name: str, node: Node, use: Use) -> str:
    """Exporters leave a folded weight a name such as onnx::MatMul_787."""
    name = re.sub(r"(_[Tt]ransposed|_quantized|_Q[248])+$", "", name)
    scope = "" if _NAMED_WEIGHT.search(name) else node.scope
    return f"{scope}.{use.leaf}" if scope else name
