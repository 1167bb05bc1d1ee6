"""What each axis of a weight means, as one letter for each.

"o" is outputs and "i" inputs; repeated, they are merged, as for attention heads. "s" runs over
stacked layers or experts. Any other letter is an axis of a kernel.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from nnvitals.errors import InputError, InputTypeError
from nnvitals.sources.decoding.formulas import reshaped
from nnvitals.sources.tensor import Shape, Tensor

_SHORT_KERNEL = 16
_LETTERS = re.compile(r"[oiskhwd]+")
_EXPERTS = re.compile(r"(\bexperts|switch_mlp)\.(mlp\.)?\w*[a-z]\w*(\.weight)?$|_exps\.weight$")
_DBRX_EXPERTS = re.compile(r"\bexperts\.mlp\.(w1|v1|w2)$")  # stacked within two axes
_BILINEAR = re.compile(r"(bilinear|biaffine)\w*\.weight$", re.IGNORECASE)
_ROUTERS = ("router.weight", "router.layer.weight", "gate.weight")
_HEADS_OUT = re.compile(r"(^|\.)(query|key|value|[qkv])(_dense|_proj)?\.kernel$")
_HEADS_IN = re.compile(r"(^|\.)(attention_output|output_dense|o_proj)\.kernel$")
# Projections with an axis of heads, which could pass for convolutions: XLNet's, and DeepSeek's
# latent attention as llama.cpp stores it.
_BY_HEAD = {
    r"\brel_attn\.[qkvr]$": "ioo",
    r"\brel_attn\.o$": "oii",
    r"\battn_k_b\.weight$": "oio",
    r"\battn_v_b\.weight$": "ooi",
}


def parse_layouts(given: object) -> dict[str, str]:
    """Return the axes that the user states for each glob pattern."""
    layouts = {"*": given} if isinstance(given, str) else {} if given is None else given
    if not isinstance(layouts, Mapping) or not all(isinstance(glob, str) for glob in layouts):
        raise InputTypeError(
            f"layout takes axes, such as 'hwio', or a mapping of patterns to axes; got {given!r}."
        )
    for axes in (str(axes).lower() for axes in layouts.values()):
        if not (_LETTERS.fullmatch(axes) and "o" in axes and len(axes.replace("s", "")) > 1):
            raise InputError(
                f"the layout {axes!r} is not valid. Give a letter for each axis: o for outputs, i "
                "for inputs, h, w, d or k for a kernel's, s for a stack; such as hwio or soi."
            )
    return {glob: str(axes).lower() for glob, axes in layouts.items()}


def stated_axes(tensor: Tensor, layouts: Mapping[str, str]) -> str | None:
    """Return the first stated layout whose pattern and length fit the tensor."""
    names = (tensor.name, tensor.name.removesuffix(".weight"), tensor.stored_name)
    for glob, axes in layouts.items():
        if len(axes) == len(tensor.shape) and any(fnmatchcase(name, glob) for name in names):
            return axes
    return None


def unknown(tensor: Tensor) -> str:
    examples = {3: "oik, kio or soi", 4: "oihw, hwio or ohwi"}.get(len(tensor.shape))
    examples = examples or "oi" + "k" * (len(tensor.shape) - 2)
    return f"layout unknown, as several fit: state it with --layout, such as {examples}"


class Evidence:
    """Works out the axes of each tensor of one checkpoint, in the light of the others."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._shapes = {tensor.name: tensor.shape for tensor in tensors}
        self._batch_norms = {t.shape for t in tensors if t.leaf == "running_mean"}
        self._scans = _scanned_scopes(tensors)

    def is_gain(self, tensor: Tensor) -> bool:
        """Only an elementwise layer, such as a LayerNorm, has a bias for each of its weights."""
        return tensor.leaf == "weight" and self._shapes.get(tensor.sibling("bias")) == tensor.shape

    def lay_out(self, tensor: Tensor) -> Tensor | None:
        """Return a tensor of two or more axes with its layout, if only one fits."""
        if _DBRX_EXPERTS.search(tensor.name) and len(tensor.shape) == 2:
            experts, (rows, columns) = self._experts_beside(tensor), tensor.shape
            if experts and rows % experts == 0:
                tensor = reshaped(tensor, (experts, rows // experts, columns))
        axes = self._axes(tensor)
        return replace(tensor, axes=axes) if axes else None

    def _axes(self, tensor: Tensor) -> str | None:
        count = len(tensor.shape)
        if tensor.axes:
            return tensor.axes
        if tensor.leaf.endswith("kernel"):
            return self._channels_last(tensor)
        if count == 2:
            return "oi"
        for name, axes in _BY_HEAD.items() if count == 3 else ():
            if re.search(name, tensor.name):
                return axes
        if count == 3 and tensor.role != "conv" and self._is_stack_of_experts(tensor):
            return "soi"
        if tensor.producer == "mlx":
            # Converted files are labelled as MLX's even where their kernels were left alone.
            _, *kernel, inputs = tensor.shape
            contradicted = len(kernel) > 1 and kernel[0] != kernel[1] == inputs
            is_kernel = "conv" in tensor.name or max(kernel) <= 2 * _SHORT_KERNEL
            return "o" + "k" * len(kernel) + "i" if is_kernel and not contradicted else None
        if tensor.role == "conv" or self._is_torch_kernel(tensor):
            return "oi" + "k" * (count - 2)
        return None

    def _experts_beside(self, tensor: Tensor) -> int | None:
        """How many experts the nearest router chooses from."""
        steps = tensor.module.split(".")
        for depth in range(1, min(len(steps), 3) + 1):
            for router in _ROUTERS:
                shape = self._shapes.get(".".join([*steps[:-depth], router]), ())
                if len(shape) == 2:
                    return shape[0]
        return None

    def _is_stack_of_experts(self, tensor: Tensor) -> bool:
        if "conv" in tensor.name:
            return False
        return bool(_EXPERTS.search(tensor.name)) or (
            self._experts_beside(tensor) == tensor.shape[0]
            and min(tensor.shape[1:]) > _SHORT_KERNEL
        )

    def _channels_last(self, tensor: Tensor) -> str | None:
        """Keras and Flax call convolutions, attention projections and stacks all "kernel"."""
        shape, bias = tensor.shape, self._shapes.get(tensor.sibling("bias"))
        if len(shape) == 2:  # whatever its bias: a GRU has two rows of it
            return "oi" if bias == shape[:1] != shape[1:] else "io"
        scopes = (scope for scope in _scopes(tensor.name) if scope in self._scans)
        known = next((self._scans[scope] for scope in scopes), None)
        readings = set()
        for stack in (None, 0) if known is None else (known,):
            if stack is None:
                readings |= set(_one_kernel(tensor.name, shape, bias))
            elif not bias or bias[stack : stack + 1] == shape[stack : stack + 1]:
                one = _one_kernel(
                    tensor.name, _without(shape, stack), bias and _without(bias, stack)
                )
                readings |= {f"{axes[:stack]}s{axes[stack:]}" for axes in one}
        # With no bias to tell, a name or a small square window counts against a stack.
        unstacked = {axes for axes in readings if "s" not in axes}
        if unstacked and (bias is None or _HEADS_OUT.search(tensor.name)):
            readings = unstacked
        elif known is None and bias is None:
            return None
        return readings.pop() if len(readings) == 1 else None

    def _is_torch_kernel(self, tensor: Tensor) -> bool:
        """Tell convolutions from stacks of matrices, and from other frameworks' kernels."""
        first, second, *kernel = tensor.shape
        if len(kernel) > 3 or _EXPERTS.search(tensor.name):
            return False
        longest = max(kernel)
        short, square = longest <= _SHORT_KERNEL, len(kernel) > 1 and min(kernel) == longest
        is_weight = tensor.leaf.endswith("weight")
        surely_torch = is_weight and (tensor.producer or longest <= 3)
        if len(kernel) > 1 and not surely_torch:
            if first == second <= _SHORT_KERNEL and not (square and longest < first):
                return False  # (k, k, in, out) fits too
            if 1 < second == kernel[-2] != kernel[-1] and second <= _SHORT_KERNEL:
                return False  # and so does (out, k, k, in)
        if not is_weight:
            return (short and square) or ((short or square) and longest < first)
        bilinear = _BILINEAR.search(tensor.name) or second == longest > _SHORT_KERNEL
        if bilinear and len(kernel) == 1 and "conv" not in tensor.name:
            return False  # it has a bias for each output too
        per_channel = self._shapes.get(tensor.sibling("bias")) in ((first,), (second,))
        # Filters are often of odd length, and the widths of stacked matrices hardly ever.
        is_filter = "conv" in tensor.name or longest % 2 == 1 or (first,) in self._batch_norms
        long_filter = len(kernel) == 1 and is_filter
        patch = square and first != second
        return short or patch or per_channel or long_filter or longest <= first


def _one_kernel(name: str, shape: Shape, bias: Shape | None) -> list[str]:
    """Return the readings of an unstacked channels-last kernel that its name and bias support."""
    window, leaf = "k" * (len(shape) - 2), ".".join(name.lower().split(".")[-2:])
    if not window:
        return ["io"] if bias in (None, shape[1:]) else []
    if "depthwise" in leaf or (shape[-2] > 1 and bias == (shape[-2] * shape[-1],)):
        return [window + "oo"] if bias is None or len(bias) == 1 else []
    if len(shape) == 3 and (bias == shape[1:] or (bias is None and _HEADS_OUT.search(name))):
        return ["ioo"]
    if "transpose" in leaf and bias == shape[-2:-1]:
        return [window + "oi"]
    if bias not in (None, shape[-1:]) or len(window) > 3:
        return []
    in_attention = re.search(r"att(n|ention)\w*\.(out|o|output|out_proj|proj)\.kernel$", name, re.I)
    if len(shape) == 3 and (_HEADS_IN.search(name) or in_attention):
        return ["iio"]
    if "conv" in leaf or "pointwise" in leaf:
        return [window + "io"]
    if len(shape) == 3:  # "out" may as well be an attention layer's as a convolution
        return [window + "io"] if bias and not re.match(r"(o|out\w*)\.", leaf) else []
    square = len(set(shape[:-2])) == 1 and shape[0] <= 2 * _SHORT_KERNEL
    return [window + "io"] if bias or square else []


def _scanned_scopes(tensors: Sequence[Tensor]) -> dict[str, int]:
    """Return the scopes that Flax scanned, each with the axis that runs over its layers.

    A normalisation's scale is a vector. Where it has two axes, one of them is the scan's, and
    every other tensor of the scope has the same length there.
    """
    scales = [tensor for tensor in tensors if tensor.leaf == "scale" and len(tensor.shape) == 2]
    members = defaultdict[str, list[Shape]](list)
    for tensor in tensors if scales else ():
        for scope in _scopes(tensor.name):
            members[scope].append(tensor.shape)
    scans = {}
    for scope in {scope for scale in scales for scope in _scopes(scale.name)}:
        shapes = members[scope]
        shared = [axis for axis in (0, 1) if len({s[axis : axis + 1] for s in shapes}) == 1]
        if len(shared) == 1 and min(map(len, shapes)) > 1:
            scans[scope] = shared[0]
    return scans


def _scopes(name: str) -> list[str]:
    steps = name.split(".")
    return [".".join(steps[:depth]) for depth in range(len(steps))]


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]
