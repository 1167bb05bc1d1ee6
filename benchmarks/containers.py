"""Time the same weights in each container, as a ratio to safetensors in the same run.

    python benchmarks/containers.py [--repeats N] [HUB_ID ...]

Each container is written by its own library. Times are the best of several calls of nv.analyze in
one process, so they leave out imports. Needs the dev extra, and an otherwise idle machine.
"""

import argparse
import os
import tempfile
import time
import warnings
from pathlib import Path

os.environ["KERAS_BACKEND"] = "torch"

import gguf
import keras
import numpy as np
import onnx
import orbax.checkpoint as ocp
import pandas as pd
import torch
import torch.distributed.checkpoint as dcp
from flax import serialization
from huggingface_hub import hf_hub_download
from markdown_table import print_table
from safetensors.numpy import load_file, save_file

import nnvitals as nv

MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilgpt2",
    "timm/resnet18.a1_in1k",
]
Weights = dict[str, np.ndarray]


def as_torch(weights: Weights) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(value) for name, value in weights.items()}


def as_flax(weights: Weights) -> dict[str, Weights]:
    return {
        name.removesuffix(".weight"): {"kernel": np.moveaxis(value, (0, 1), (-1, -2)).copy()}
        for name, value in weights.items()
    }


def write_gguf(weights: Weights, path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list([str(token) for token in range(50_000)])
    for name, value in weights.items():
        writer.add_tensor(name, value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_onnx(weights: Weights, path: Path) -> None:
    nodes = [
        onnx.helper.make_node("Conv" if value.ndim > 2 else "MatMul", ["x", name], [f"{name}.y"])
        for name, value in weights.items()
    ]
    stored = [onnx.numpy_helper.from_array(value, name) for name, value in weights.items()]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", [], [], stored)), path)


def write_keras(weights: Weights, path: Path) -> None:
    model = keras.Model()
    model.parts = []
    for name, tree in as_flax(weights).items():
        *window, inputs, outputs = tree["kernel"].shape
        options = {"use_bias": False, "name": name, "kernel_initializer": "zeros"}
        layer = (
            keras.layers.Conv2D(outputs, window, **options)
            if window
            else keras.layers.Dense(outputs, **options)
        )
        layer.build((1, *window, inputs))
        layer.set_weights([tree["kernel"]])
        model.parts.append(layer)
    model.built = True
    model.save(path) if path.suffix == ".keras" else model.save_weights(path)


def write_orbax(weights: Weights, path: Path) -> None:
    handler = ocp.PyTreeCheckpointHandler(use_compression="compressed" in path.name)
    with ocp.Checkpointer(handler) as checkpointer:
        checkpointer.save(path, as_flax(weights))


WRITERS = {
    "model.safetensors": save_file,
    "zip.pt": lambda w, path: torch.save(as_torch(w), path),
    "legacy.pt": lambda w, p: torch.save(as_torch(w), p, _use_new_zipfile_serialization=False),
    "distributed": lambda w, path: dcp.save(as_torch(w), checkpoint_id=path, no_dist=True),
    "model.gguf": write_gguf,
    "model.onnx": write_onnx,
    "model.keras": write_keras,
    "model.weights.h5": write_keras,
    "flax.msgpack": lambda w, path: path.write_bytes(serialization.to_bytes(as_flax(w))),
    "orbax": write_orbax,
    "compressed orbax": write_orbax,
    "model.npz": lambda w, path: np.savez(path, **w),
    "compressed.npz": lambda w, path: np.savez_compressed(path, **w),
}


def ratios(model: str, repeats: int) -> dict[str, object]:
    stored = load_file(file := hf_hub_download(model, "model.safetensors"))
    layers = nv.analyze(file).layers
    weights = {f"{i}.weight": stored[layer.tensor] for i, layer in enumerate(layers)}
    seconds = dict.fromkeys(WRITERS, np.inf)
    with tempfile.TemporaryDirectory() as folder:
        for name, write in WRITERS.items():
            with warnings.catch_warnings(action="ignore"):
                write(weights, Path(folder, name))
        os.sync()
        for name in [*WRITERS] * repeats:
            start = time.perf_counter()
            result = nv.analyze(Path(folder, name))
            seconds[name] = min(seconds[name], time.perf_counter() - start)
            found, expected = (sorted(x.norm for x in each) for each in (result.layers, layers))
            np.testing.assert_allclose(found, expected, rtol=1e-6, err_msg=name)
    unit = seconds.pop("model.safetensors")
    return {"model.safetensors": f"{unit:.2f} s"} | {name: s / unit for name, s in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    columns = {model.partition("/")[2]: ratios(model, options.repeats) for model in options.models}
    print_table("Container", pd.DataFrame(columns))


if __name__ == "__main__":
    main()
