"""Built-in torch operations and modules, each as name: (function or module factory, inputs).

An input is a shape, for standard normal values, or a function of the dtype.
"""

import torch
from torch import linalg, nn, special
from torch.nn import functional as F


def between(low, high, *shape):
    return lambda dtype: (low + (high - low) * torch.rand(shape or (3, 4))).to(dtype)


def positive_definite(dtype):
    a = torch.randn(4, 4, dtype=dtype)
    return a @ a.T + torch.eye(4)


def symmetric(operation):
    return lambda a: operation(a + a.T)


def named(owner, names, *inputs):
    return {name: (getattr(owner, name), inputs) for name in names.split()}


M, V, IMAGE, SEQUENCE = (3, 4), (6,), (2, 2, 5, 5), (3, 2, 4)
LABELS, ROWS = torch.tensor([1, 0, 3]), torch.tensor([2, 0, 2])

FUNCTIONS = {
    **named(torch, "abs neg sin cos tan sinh cosh tanh asinh atan exp exp2 expm1 erf erfc", M),
    **named(torch, "sigmoid square sinc frac sum mean prod std var amax amin median t", M),
    **named(torch, "log log2 log10 log1p sqrt rsqrt reciprocal lgamma digamma", between(0.01, 4)),
    **named(torch, "asin acos atanh erfinv logit", between(0.001, 0.999)),
    **named(torch, "add sub mul div atan2 hypot maximum minimum logaddexp cdist kron", M, M),
    **named(torch, "dot outer", V, V),
    **named(special, "i0 i1 log_ndtr erfcx", M),
    **named(F, "relu relu6 leaky_relu elu selu celu gelu silu mish softplus softsign glu", M),
    **named(F, "hardtanh hardswish hardsigmoid hardshrink softshrink tanhshrink logsigmoid", M),
    **named(F, "normalize pdist", M),
    **named(F, "mse_loss l1_loss smooth_l1_loss huber_loss cosine_similarity", M, M),
    **named(F, "scaled_dot_product_attention", SEQUENCE, SEQUENCE, SEQUENCE),
    **named(linalg, "inv det matrix_exp pinv svdvals qr matrix_norm", positive_definite),
    **named(torch.fft, "fft rfft", M),
    "matmul": (torch.matmul, (M, (4, 5))),
    "pow": (torch.pow, (between(0.1, 3), M)),
    "solve": (linalg.solve, (positive_definite, (4, 2))),
    "cholesky": (symmetric(linalg.cholesky), (positive_definite,)),
    "eigvalsh": (symmetric(linalg.eigvalsh), ((4, 4),)),
    "softmax": (lambda x: x.softmax(1), (M,)),
    "log_softmax": (lambda x: x.log_softmax(1), (M,)),
    "logsumexp": (lambda x: x.logsumexp(1), (M,)),
    "cumsum": (lambda x: x.cumsum(1), (M,)),
    "cumprod": (lambda x: x.cumprod(1), (M,)),
    "sort": (lambda x: x.sort(1), (M,)),
    "topk": (lambda x: x.topk(2), (M,)),
    "index": (lambda x: x[ROWS], (M,)),
    "clamp": (lambda x: x.clamp(-0.5, 0.5), (M,)),
    "cross_entropy": (lambda x: F.cross_entropy(x, LABELS), (M,)),
    "binary_cross_entropy": (F.binary_cross_entropy, (between(0.01, 0.99), between(0, 1))),
    "interpolate": (lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), (IMAGE,)),
    "grid_sample": (
        lambda x, grid: F.grid_sample(x, grid, align_corners=False),
        (IMAGE, between(-1, 1, 2, 2, 2, 2)),
    ),
}

MODULES = {
    "Linear": (lambda: nn.Linear(4, 5), (M,)),
    "Bilinear": (lambda: nn.Bilinear(4, 4, 2), (M, M)),
    "Conv1d": (lambda: nn.Conv1d(2, 3, 3), (SEQUENCE,)),
    "Conv2d": (lambda: nn.Conv2d(2, 3, 3, padding=1), (IMAGE,)),
    "ConvTranspose2d": (lambda: nn.ConvTranspose2d(2, 2, 2, stride=2), (IMAGE,)),
    "MaxPool2d": (lambda: nn.MaxPool2d(2), (IMAGE,)),
    "AvgPool2d": (lambda: nn.AvgPool2d(2), (IMAGE,)),
    "BatchNorm2d": (lambda: nn.BatchNorm2d(2), (IMAGE,)),
    "GroupNorm": (lambda: nn.GroupNorm(1, 2), (IMAGE,)),
    "InstanceNorm2d": (lambda: nn.InstanceNorm2d(2, affine=True), (IMAGE,)),
    "LayerNorm": (lambda: nn.LayerNorm(4), (M,)),
    "RMSNorm": (lambda: nn.RMSNorm(4), (M,)),
    "PReLU": (nn.PReLU, (M,)),
    "Embedding": (lambda: nn.Embedding(5, 3), (lambda dtype: LABELS,)),
    "RNN": (lambda: nn.RNN(4, 3), (SEQUENCE,)),
    "GRU": (lambda: nn.GRU(4, 2), (SEQUENCE,)),
    "LSTM": (lambda: nn.LSTM(4, 2), (SEQUENCE,)),
    "MultiheadAttention": (lambda: nn.MultiheadAttention(4, 2), (SEQUENCE,) * 3),
    "TransformerEncoderLayer": (lambda: nn.TransformerEncoderLayer(4, 2, 4), (SEQUENCE,)),
    "conv_norm_relu": (
        lambda: nn.Sequential(nn.Conv2d(2, 2, 3), nn.BatchNorm2d(2), nn.ReLU()),
        (IMAGE,),
    ),
}
NAMES = [*FUNCTIONS, *MODULES]


def build(name, dtype, seed=0):
    """Return the callable and its arguments."""
    torch.manual_seed(seed)
    fn, inputs = (FUNCTIONS | MODULES)[name]
    args = [spec(dtype) if callable(spec) else torch.randn(spec, dtype=dtype) for spec in inputs]
    args = [arg.requires_grad_(arg.is_floating_point()) for arg in args]
    return (fn().to(dtype) if name in MODULES else fn), args


class ScaledBackward(nn.Module):
    """The same outputs, and gradients that are `factor` times too large."""

    def __init__(self, inner, factor):
        super().__init__()
        self.inner, self.factor = inner, factor

    def forward(self, *args):
        return self._spoil(self.inner(*args))

    def _spoil(self, output):
        if isinstance(output, tuple):
            return [self._spoil(part) for part in output]
        if output.requires_grad:
            output = output.clone()
            output.register_hook(lambda gradient: self.factor * gradient)
        return output
