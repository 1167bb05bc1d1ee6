"""Choosing how to get each layer's spectrum."""

from collections.abc import Sequence
from functools import partial

from nnvitals.errors import InputError
from nnvitals.extras import require
from nnvitals.numeric import Floats
from nnvitals.sources.decoding.numbers import widen
from nnvitals.sources.matrix import Matrix
from nnvitals.spectra.extras.vectors import spectrum_with_vectors
from nnvitals.spectra.gram import Blocks, GramSum, Spectrum, gram_spectrum
from nnvitals.spectra.solvers.single import single_spectrum

_SINGLE_FROM = 512  # columns; below this, float32 saves little more than its checks cost
_CHEAP_VECTORS = 256  # up to this M, all the vectors cost less than iterating for a few
_KEPT_ROWS = 4  # times M: a matrix up to this tall is kept for a second look, not read again


def find_spectrum(matrix: Matrix, extras: Sequence[str], device: str | None) -> Spectrum:
    """`device` is a torch device, or None for NumPy."""
    spectrum = None
    if "vectors" in extras and not matrix.rank:
        spectrum = spectrum_with_vectors(matrix.blocks, square=matrix.N == matrix.M)
    elif device:
        from nnvitals.spectra.solvers.device import device_spectrum

        spectrum = device_spectrum(matrix.blocks, device)
    elif suits_single(matrix) and not extras:  # the error bound covers only the default metrics
        spectrum = _in_single(matrix)
    return spectrum or gram_spectrum(matrix.blocks)


def spectrum_and_gram(matrix: Matrix) -> tuple[Spectrum, Floats]:
    """The default spectrum and the Gram matrices behind it; for small ones, the vectors too."""
    if suits_single(matrix):
        summed = GramSum(single_blocks(matrix)())
        gram = summed.gram.copy()
        if spectrum := single_spectrum(single_blocks(matrix), matrix.factor, summed):
            return spectrum, gram
    summed = GramSum(matrix.blocks())
    gram = summed.gram.copy()
    return gram_spectrum(matrix.blocks, summed, matrix.M <= _CHEAP_VECTORS), gram


def suits_single(matrix: Matrix) -> bool:
    plain = matrix.rf == 1 and not matrix.rank and matrix.dtype != "float64"
    return plain and matrix.M >= _SINGLE_FROM


def single_blocks(matrix: Matrix) -> Blocks:
    return partial(matrix.blocks, partial(widen, dtype="float32"))


def _in_single(matrix: Matrix) -> Spectrum | None:
    blocks = single_blocks(matrix)
    if matrix.N > _KEPT_ROWS * matrix.M:
        return single_spectrum(blocks, matrix.factor)
    kept = list(blocks())
    return single_spectrum(lambda: kept, matrix.factor)


def choose_device(device: object, matrices: Sequence[Matrix], executor: object) -> str | None:
    """By default, the GPU that holds a live model, if there is one."""
    if device is None:
        tensors = (getattr(matrix.reader, "tensor", None) for matrix in matrices)
        return next(
            (str(t.device) for t in tensors if t is not None and getattr(t, "is_cuda", False)), None
        )
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise InputError(f'unknown device {device!r}. Use "cpu", "cuda" or one such as "cuda:1".')
    if kind == "cpu":
        return None
    if executor is None:  # otherwise it is the workers that need one
        torch = require("torch", extra="torch", to="compute on a GPU")
        if int(index or 0) >= (count := torch.cuda.device_count()):
            raise InputError(
                f"torch {torch.__version__} finds {count or 'no'} CUDA GPU{'s' * (count > 1)}, so "
                f"it cannot use {device}. Leave the device out, or install a CUDA build of torch."
            )
    return str(device)
