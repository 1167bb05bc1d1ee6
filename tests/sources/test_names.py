"""What is made of a tensor from its name and shape alone, as in a file."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import heavy_tailed, names, reasons

import nnvitals as nv

ROLES = {
    "transformer.wte": "embedding",
    "model.embed_tokens": "embedding",
    "bert.embeddings.position_embeddings": "embedding",
    "shared": "embedding",
    "pos_emb": "embedding",
    "lm_head": "head",
    "output": "head",
    "cls.predictions.decoder": "head",
    "classifier.6": "head",
    "classifier.3": "dense",
    "lm_head.dense": "dense",
    "pre_classifier": "dense",
    "layer.0.attention.output.dense": "dense",
    "encoder.embedding_hidden_mapping_in": "dense",
    "blocks.0.proj_out": "dense",
    "fc": "dense",
    "layers.0.mlp.gate": "router",
    "layers.0.mlp.experts.0.gate_proj": "dense",
    "layers.1.mlp.gate": "dense",
    "embed_tokens_per_layer": "embedding",
    "quantizer.codebook": "embedding",
    "point_embed.2": "embedding",
    "peft.embed_tokens.base_layer": "embedding",
    "peft.score.modules_to_save.default": "head",
    "decoder.output_layer": "head",
    "blocks.0.output_layer": "dense",
}


def test_roles():
    result = nv.analyze({f"{name}.weight": heavy_tailed(8, 8) for name in ROLES})
    assert {layer.name: layer.role for layer in result.layers} == ROLES


@pytest.mark.parametrize(
    ("shapes", "roles"),
    [
        ({"conv": (8, 3, 16, 16), "fc": (10, 8)}, "conv head"),
        ({"net.conv": (8, 3, 3, 3), "net.fc": (16, 8), "net.fc2": (10, 16)}, "conv dense head"),
        ({"fc1": (32, 8), "fc2": (8, 32)}, "dense dense"),
        ({"h.0.fc1": (32, 8), "h.0.fc2": (16, 32)}, "dense dense"),
        ({"head.0": (8, 8), "head.2": (8, 8)}, "dense head"),
        ({"mlp.experts.up": (4, 32, 8), "mlp.gate": (4, 8)}, "dense dense dense dense router"),
    ],
)
def test_roles_that_depend_on_the_other_layers(shapes, roles):
    result = nv.analyze({f"{name}.weight": heavy_tailed(*shape) for name, shape in shapes.items()})
    assert [layer.role for layer in result.layers] == roles.split()


def test_a_table_has_no_bias():
    weights = {"time_embed.weight": heavy_tailed(8, 8), "time_embed.bias": np.ones(8)}
    assert nv.analyze(weights).layers[0].role == "dense"


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("kernel_1", (3, 64, 3, 3)),
        ("patches", (96, 3, 32, 32)),
        ("0.weight", (16, 8, 25)),
        ("0.weight", (32, 12, 64)),
        ("0.weight", (3, 64, 32, 32)),
    ],
)
def test_kernels_without_a_bias(name, shape):
    result = nv.analyze({name: heavy_tailed(*shape), "1.running_mean": np.ones(32)})
    assert [layer.role for layer in result.layers] == ["conv"]


def test_weight_v_is_a_factor_only_beside_its_gain():
    weights = {"attn.weight_v": (16, 16), "conv.weight_v": (32, 16, 3), "conv.weight_g": (32, 1, 1)}
    result = nv.analyze({name: heavy_tailed(*shape) for name, shape in weights.items()})
    assert names(result.layers) == ["attn.weight_v", "conv"]


@pytest.mark.parametrize(
    ("name", "shape", "reason"),
    [
        ("h.0.attn.bias", (1, 1, 32, 32), "attention mask"),
        ("h.0.attn.c_attn.bias", (32,), "vector"),
        ("embeddings.cls_token", (1, 1, 32), "learned token"),
        ("embeddings.position_embeddings", (1, 17, 32), "position table"),
        ("attention.relative_attention_bias.weight", (32, 12), "position table"),
        ("rotary_emb.cos_cached", (64, 32), "fixed table"),
        ("mixer.A_log", (64, 16), "state-space"),
        ("mlp.experts.down_proj_bias", (8, 32), "bias"),
        ("moe.input_linear.weight", (8, 64, 32), "layout unknown"),
        ("layer.kernel", (3, 8, 8), "layout unknown"),
        ("conv1", (3, 3, 32, 64), "layout unknown"),
        ("attention.q", (256, 4, 64), "layout unknown"),
        ("moe.w1", (128, 64, 32), "layout unknown"),
        ("q_proj.lora_A.default.weight", (16, 32), "LoRA"),
        ("blk.0.attn_q.weight.lora_a", (16, 32), "kind of adapter"),
        ("q_proj.lokr_w2", (16, 32), "kind of adapter"),
        ("q_proj.scales", (16, 32), "quantised layer"),
        ("q_proj.weight_scale_inv", (16, 32), "quantised layer"),
        ("nothing.weight", (0, 32), "empty"),
    ],
)
def test_what_is_not_a_layer(name, shape, reason):
    result = nv.analyze({name: heavy_tailed(*shape)})
    assert reason in reasons(result)[name.removesuffix(".weight")]


def test_codes_that_are_labelled_as_floats():
    result = nv.analyze({"q.weight": heavy_tailed(64, 1), "q.weight.absmax": np.ones(4)})
    assert "packed quantised codes" in reasons(result)["q"]


@given(
    st.dictionaries(
        st.lists(
            st.sampled_from(["a", "weight", "bias", "experts", "classifier", "0", "01", "²", ""]),
            max_size=3,
        ).map(".".join),
        st.tuples(st.lists(st.integers(0, 4), max_size=6), st.sampled_from("fdibcU")),
        min_size=1,
    )
)
def test_every_tensor_is_accounted_for_under_its_own_name(tensors):
    result = nv.analyze({name: np.ones(*spec) for name, spec in tensors.items()})
    assert len(set(names(result.layers + result.skipped))) == len(tensors)
    assert all(tensor.reason not in ("", "None") for tensor in result.skipped)
    assert all((layer.alpha is None) == bool(layer.cause) for layer in result.layers)
