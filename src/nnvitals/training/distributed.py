"""What a run over several processes means for reading its weights."""

import os
import sys
from typing import Any

from nnvitals.errors import InputError


def is_rank_zero() -> bool:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return bool(distributed.get_rank() == 0)
    if (jax := sys.modules.get("jax")) and jax.distributed.is_initialized():
        return bool(jax.process_index() == 0)
    return os.environ.get("RANK", "0") in ("0", "-1", "")


def refuse_sharded(model: Any) -> None:
    """One rank holds only slices of such a model, and would wait for ever to gather them."""
    torch = sys.modules.get("torch")
    if not (torch and isinstance(model, torch.nn.Module)):
        return
    marks = ("device_mesh", "ds_id", "_fsdp_flattened", "_is_flat_param")
    if any(hasattr(parameter, mark) for parameter in model.parameters() for mark in marks):
        raise InputError(
            "this model's weights are sharded over ranks, by FSDP, ZeRO-3 or tensor parallelism, "
            "so no rank can read a whole layer. Run `nnvitals track` on its checkpoints."
        )
