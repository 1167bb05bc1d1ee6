"""One matrix, from a `.npy` file or from text as people and spreadsheets save it."""

import os

import numpy as np

from nnvitals.errors import InputError, storage_errors
from nnvitals.numeric import Floats, real_array
from nnvitals.paths import user_path
from nnvitals.sources import limits
from nnvitals.sources.containers.numpy_file import describe_npy
from nnvitals.sources.decoding.numbers import read
from nnvitals.sources.one_matrix.table import parse_table
from nnvitals.sources.storage.files import File, local_file, parsing


def read_matrix(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    index: bool | None = None,
    decimal: str | None = None,
) -> Floats:
    """The options settle what a text file leaves open: see `parse_table`."""
    file = local_file(user_path(path))
    with storage_errors(f"read {file.label}"):
        opening = file.read(0, min(file.size, 4096)).tobytes()
        if opening.startswith(b"\x93NUMPY"):
            return _read_npy(file)
        if b"\0" in opening:
            raise InputError(
                f"{file.label} is neither .npy nor UTF-8 text. Save it as CSV in UTF-8 or, if it "
                "is a checkpoint, run `nnvitals analyze`."
            )
        if file.size > limits.TEXT_BYTES:
            raise InputError(f"{file.label} is over {limits.TEXT_BYTES:,} bytes. Save it as .npy.")
        text = file.path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        return parse_table(text, header, index, decimal)
    except InputError as error:
        raise InputError(f"cannot read {file.label}: {error}") from error


def _read_npy(file: File) -> Floats:
    with parsing(file):
        tensor = describe_npy("", file)
        if tensor.problem or len(tensor.shape) != 2 or not tensor.size:
            raise InputError(
                f"{file.label} holds {tensor.dtype} of shape {tensor.shape}, not one matrix of "
                "numbers. For a kernel or a stack, run `nnvitals analyze`."
            )
        values = np.asarray(read(tensor))
    return real_array(values, file.label, remedy="In Python, nv.eigenvalues takes a complex one.")
