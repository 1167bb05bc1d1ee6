"""Published models of many families. Their own libraries say which tensors are weights."""

import math
from collections import Counter

import onnx
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import nn

import nnvitals as nv
from nnvitals.sources.inventory import take_inventory
from nnvitals.sources.options import source_options

MODELS = [
    "distilbert/distilgpt2",
    "google-t5/t5-small",
    "sentence-transformers/all-MiniLM-L6-v2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "microsoft/resnet-50",
    "facebook/dinov2-small",
    "openai/whisper-tiny",
    "facebook/wav2vec2-base-960h",
]
ONNX_MODELS = [
    ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"),
]
LAYERS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Embedding, transformers.pytorch_utils.Conv1D


def inventory_of(source, stored):
    inventory = take_inventory(source, source_options())
    assert {item.tensor for item in inventory.matrices + inventory.skipped} >= set(stored)
    return inventory.matrices


@pytest.mark.parametrize("name", MODELS)
def test_every_weight_is_covered_and_nothing_else(name):
    with safe_open(hf_hub_download(name, "model.safetensors"), "np") as file:
        matrices = inventory_of(name, file.keys())
    config = transformers.AutoConfig.from_pretrained(name)
    with torch.device("meta"):
        model = getattr(transformers, config.architectures[0])(config)
    # The library renames some layers as it loads them, so they are matched by shape.
    weights = {module.weight for module in model.modules() if isinstance(module, LAYERS)}
    assert Counter(matrix.shape for matrix in matrices) <= Counter(w.shape for w in weights)
    analysed = sum(math.prod(matrix.shape) for matrix in matrices)
    assert analysed >= 0.99 * sum(weight.numel() for weight in weights)


@pytest.mark.parametrize(("name", "file"), ONNX_MODELS)
def test_onnx_models(name, file):
    graph = onnx.load(hf_hub_download(name, file)).graph
    matrices = inventory_of(f"hf://{name}/{file}", [tensor.name for tensor in graph.initializer])
    total = sum(math.prod(tensor.dims) for tensor in graph.initializer)
    assert sum(math.prod(matrix.shape) for matrix in matrices) >= 0.99 * total
    layers = ("MatMul", "Gemm", "Conv", "LSTM", "Gather", "DequantizeLinear")
    inputs = {i for n in graph.node if any(op in n.op_type for op in layers) for i in n.input}
    assert {matrix.tensor for matrix in matrices} <= inputs


def test_one_model_as_safetensors_as_onnx_and_quantised():
    sources = [MODELS[2], ONNX_MODELS[0][0], "hf://{}/{}".format(*ONNX_MODELS[0])]
    original, exported, quantised = (nv.analyze(s, include="*.0.*").layers for s in sources)
    assert len(original) == 6
    for one, other, rounded in zip(original, exported, quantised, strict=True):
        assert one.name == other.name == rounded.name
        assert other.eigenvalues == pytest.approx(one.eigenvalues, rel=1e-5)
        assert rounded.lambda_max == pytest.approx(one.lambda_max, rel=0.01)
