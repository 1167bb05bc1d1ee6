"""The float64 route on a torch device. TF32 and half precision never apply to float64."""

import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from nnvitals.numeric import Floats
from nnvitals.spectra.gram import Arithmetic, Spectrum, gram_spectrum

_streams = threading.local()


class _Torch(Arithmetic):
    xp = torch

    def eigenvalues(self, gram: Any) -> Floats:
        return self.fetch(torch.linalg.eigvalsh(gram))

    def triangle(self, rows: Any) -> Any:
        return torch.linalg.qr(rows, mode="r")[1]

    def singular_values(self, rows: Any) -> Floats:
        # The default driver on CUDA stops at a tolerance that is too coarse for a rank.
        return self.fetch(torch.linalg.svdvals(rows, driver="gesvd" if rows.is_cuda else None))

    def fetch(self, array: Any) -> Floats:
        return np.asarray(array.cpu().numpy())


def device_spectrum(
    blocks: Callable[[Callable[[Any], Any]], Iterable[Any]], device: str
) -> Spectrum | None:
    """`blocks` applies its argument to the stored rows. None if the device cannot do it."""

    def upload(stored: Any) -> torch.Tensor:
        # Weights cross in their stored type, and are copied first only if torch cannot share them.
        known = stored.dtype.char in "efdH"
        host = np.require(stored, stored.dtype.char if known else np.float64, ["W", "A"])
        host = host if min(host.strides) >= 0 else host.copy()
        if host.dtype.kind == "u":
            return torch.from_numpy(host.view(np.int16)).to(device).view(torch.bfloat16).double()
        return torch.from_numpy(host).to(device).double()

    try:
        with _own_stream(torch.device(device)):
            return gram_spectrum(lambda: blocks(upload), arithmetic=_Torch())
    except RuntimeError:  # torch's class for a full device, and for a solver that gives up
        return None


def _own_stream(device: torch.device) -> Any:
    """With a stream for each worker, one layer is read while others are computed."""
    if device.type != "cuda":
        return nullcontext()
    if device not in (streams := vars(_streams).setdefault("by_device", {})):
        streams[device] = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    streams[device].wait_stream(torch.cuda.default_stream(device))  # a step may still be writing
    return torch.cuda.stream(streams[device])
