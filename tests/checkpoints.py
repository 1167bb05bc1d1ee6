"""One small network, written in every format by that format's own library."""

import os
import warnings
from functools import cache

import numpy as np
import torch
from support import heavy_tailed
from torch import nn

os.environ["KERAS_BACKEND"] = "torch"

# In torch's order. The network's other tensors are its biases.
WEIGHTS = {
    "embed.weight": heavy_tailed(40, 12, seed=1),
    "conv.weight": heavy_tailed(16, 12, 3, 2, seed=2),
    "hidden.weight": heavy_tailed(32, 16, seed=3),
    "head.weight": heavy_tailed(10, 32, seed=4),
}
BIASES = {
    f"{name}.bias": heavy_tailed(n) for name, n in [("conv", 16), ("hidden", 32), ("head", 10)]
}
TENSORS = WEIGHTS | BIASES
TOKENS = np.zeros((1, 3, 2), np.int64)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.conv = nn.Embedding(40, 12), nn.Conv2d(12, 16, (3, 2))
        self.hidden, self.head = nn.Linear(16, 32), nn.Linear(32, 10)
        self.load_state_dict({name: torch.tensor(value) for name, value in TENSORS.items()})

    def forward(self, tokens):
        features = self.conv(self.embed(tokens).permute(0, 3, 1, 2)).flatten(2).transpose(1, 2)
        return self.head(self.hidden(features).relu()[:, 0])


def channels_last(name):
    value = TENSORS[name]
    if value.ndim == 4:
        return value.transpose(2, 3, 1, 0)
    return value if name.startswith("embed") else value.T


@cache
def keras_model():
    import keras
    from keras import layers

    inner = [layers.Flatten(), layers.Dense(32, name="hidden"), layers.Dense(10, name="head")]
    model = keras.Sequential(
        [
            keras.Input((3, 2), dtype="int64"),
            layers.Embedding(40, 12, name="embed"),
            layers.Conv2D(16, (3, 2), name="conv"),
            keras.Sequential(inner, name="top"),
        ]
    )
    model.set_weights([channels_last(name) for name in Network().state_dict()])
    return model


def flax_params():
    params = {}
    for name in TENSORS:
        module, leaf = name.split(".")
        leaf = leaf.replace("weight", "embedding" if module == "embed" else "kernel")
        params.setdefault(module, {})[leaf] = np.ascontiguousarray(channels_last(name))
    return {"params": params}


def safetensors(path):
    from safetensors.torch import save_file

    save_file(Network().state_dict(), path)


def torch_zip(path):
    torch.save(Network().state_dict(), path)


def torch_legacy(path):
    torch.save(Network().state_dict(), path, _use_new_zipfile_serialization=False)


def torch_protocol_4(path):
    torch.save(dict(Network().named_parameters()), path, pickle_protocol=4)


def torch_module(path):
    torch.save(Network(), path)


def torch_legacy_module(path):
    torch.save(Network(), path, _use_new_zipfile_serialization=False)


def torchscript(path):
    torch.jit.trace(Network(), torch.tensor(TOKENS)).save(path)


def torch_distributed(path):
    import torch.distributed.checkpoint as dcp

    dcp.save({"model": Network().state_dict()}, checkpoint_id=path, no_dist=True)


def write_gguf(path, tensors, types=None, **options):
    import gguf

    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_token_list(["a", "bc", ""])
    for name, value in tensors.items():
        writer.add_tensor(name, value, raw_dtype=(types or {}).get(name))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf(path):
    write_gguf(path, TENSORS)


def gguf_split(path):
    path.mkdir()
    write_gguf(path / "model.gguf", TENSORS, split_max_tensors=3)


def onnx(path):
    torch.onnx.export(Network(), (torch.tensor(TOKENS),), path, dynamo=False)


def onnx_external(path):
    import onnx as library

    path.mkdir()
    onnx(path / "model.onnx")
    model = library.load(path / "model.onnx")
    options = {"save_as_external_data": True, "location": "model.data", "size_threshold": 0}
    library.save(model, path / "model.onnx", **options)


def _keras_file(path, suffix, method):
    getattr(keras_model(), method)(named := path.with_suffix(suffix))
    named.rename(path)


def keras(path):
    _keras_file(path, ".keras", "save")


def keras_weights(path):
    _keras_file(path, ".weights.h5", "save_weights")


def keras_legacy(path):
    _keras_file(path, ".h5", "save")


def keras_shards(path):
    path.mkdir()
    keras_model().save_weights(path / "model.weights.json", max_shard_size=6e-6)


def flax_msgpack(path):
    from flax import serialization

    path.write_bytes(serialization.to_bytes(flax_params()))


def orbax(path):
    import orbax.checkpoint as ocp

    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(path, flax_params())


def npz(path):
    with path.open("wb") as file:
        np.savez(file, **TENSORS)


def npz_compressed(path):
    with path.open("wb") as file:
        np.savez_compressed(file, **{k: np.asfortranarray(v) for k, v in TENSORS.items()})


def npy_folder(path):
    path.mkdir()
    for name, value in TENSORS.items():
        np.save(path / f"{name}.npy", value)


WRITERS = [
    *(safetensors, torch_zip, torch_legacy, torch_protocol_4, torch_module, torch_legacy_module),
    *(torchscript, torch_distributed, gguf, gguf_split, onnx, onnx_external, keras, keras_weights),
    *(keras_legacy, keras_shards, flax_msgpack, orbax, npz, npz_compressed, npy_folder),
]


def written(writer, folder):
    """No path has a suffix, so that a file is recognised by its content alone."""
    with warnings.catch_warnings(action="ignore"):
        writer(folder / "checkpoint")
    return folder / "checkpoint"
