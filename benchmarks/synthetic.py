"""Checkpoints of any size, with heavy-tailed bfloat16 weights, written a few rows at a time."""

import json
import math
from pathlib import Path

import numpy as np

_CHUNK = 1 << 22


def llama_blocks(count):
    """The shapes of a 7B model's blocks, of which it has 32."""
    shapes = {f"self_attn.{name}_proj": (4096, 4096) for name in "qkvo"}
    shapes |= {"mlp.gate_proj": (11008, 4096), "mlp.up_proj": (11008, 4096)}
    shapes |= {"mlp.down_proj": (4096, 11008)}
    return {
        f"model.layers.{i}.{name}.weight": shape
        for i in range(count)
        for name, shape in shapes.items()
    }


def equal_layers(count, shape):
    return {f"layers.{i}.fc.weight": shape for i in range(count)}


def write_checkpoint(folder, shapes, seed=0, name="model"):
    header, offset = {}, 0
    for tensor, shape in shapes.items():
        span = [offset, offset := offset + 2 * math.prod(shape)]
        header[tensor] = {"dtype": "BF16", "shape": shape, "data_offsets": span}
    text, rng = json.dumps(header).encode(), np.random.default_rng(seed)
    Path(folder).mkdir(exist_ok=True)
    with Path(folder, f"{name}.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for rows, columns in shapes.values():
            # Columns of unequal size give the spectrum a tail, as training does.
            sizes = (0.01 * (1 + rng.pareto(4, columns))).astype(np.float32)
            for start in range(0, rows, step := _CHUNK // columns):
                block = rng.standard_normal((min(step, rows - start), columns), np.float32) * sizes
                file.write((block.view(np.uint32) >> 16).astype("<u2"))
    return str(folder)
