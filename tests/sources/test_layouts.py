"""Kernels, stacks and fused matrices, in the models that have them."""

import json

import checkpoints
import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
import torch
import transformers
from click.testing import CliRunner
from flax import nnx, serialization
from safetensors.numpy import save_file
from support import assert_spectra, heavy_tailed, names, reasons, tensors_in, weights_of

import nnvitals as nv
from nnvitals.cli import main

KERNEL = heavy_tailed(64, 32, 3, 3)
OHWI, HWIO = KERNEL.transpose(0, 2, 3, 1).copy(), KERNEL.transpose(2, 3, 1, 0).copy()


@pytest.mark.parametrize(
    ("name", "stored", "producer"),
    [("c.weight", KERNEL, "pt"), ("c.weight", OHWI, "mlx"), ("c.kernel", HWIO, "flax")],
)
def test_one_kernel_in_each_frameworks_order(tmp_path, name, stored, producer):
    save_file({name: stored}, tmp_path / "model.safetensors", {"format": producer})
    np.testing.assert_array_equal(*weights_of(tmp_path).values(), KERNEL)


@pytest.mark.parametrize(("stored", "axes"), [(OHWI, "ohwi"), (HWIO, "HWIO")])
def test_a_bare_kernel_needs_its_layout_stated(tmp_path, stored, axes):
    with pytest.raises(nv.InputError, match="--layout"):
        nv.analyze(stored)
    assert_spectra(nv.analyze(stored, layout=axes), [KERNEL])
    np.save(file := str(tmp_path / "k.npy"), stored)
    for option in axes, f"k={axes}":
        done = CliRunner().invoke(main, ["analyze", file, "--layout", option, "--json"])
        assert json.loads(done.stdout)["layers"][0]["shape"] == list(KERNEL.shape)


@pytest.mark.parametrize(
    ("layout", "message"), [("xyz", "not valid"), ("soi", "fits no weight"), (3, "takes axes")]
)
def test_a_bad_layout_is_named(layout, message):
    with pytest.raises(nv.InputError, match=message):
        nv.analyze(HWIO, layout=layout)


def test_a_stack_along_any_stated_axis():
    stack = heavy_tailed(24, 3, 16)
    found = weights_of({"w": stack}, layout={"w": "iso"})
    assert list(found) == ["w.0", "w.1", "w.2"]
    np.testing.assert_array_equal(list(found.values()), stack.swapaxes(0, 1))


class Block(linen.Module):
    @linen.compact
    def __call__(self, x, _):
        x = linen.SelfAttention(2, qkv_features=12)(linen.LayerNorm()(x))
        return linen.Dense(8)(x), None


class Scanned(linen.Module):
    axis: int

    @linen.compact
    def __call__(self, x):
        scan = linen.scan(Block, {"params": self.axis}, split_rngs={"params": True}, length=3)
        return linen.Conv(8, (3,))(scan(name="blocks")(x, None)[0])


def random_like(shapes):
    seeds = iter(range(1000))
    return jax.tree.map(lambda leaf: heavy_tailed(*leaf.shape, seed=next(seeds)), shapes)


@pytest.mark.parametrize("axis", [0, 1])
def test_scanned_flax_layers_beside_a_convolution_of_the_same_shape(tmp_path, axis):
    tree = random_like(jax.eval_shape(Scanned(axis).init, jax.random.key(0), jnp.ones((5, 8))))
    blocks = jax.tree.map(lambda leaf: np.moveaxis(leaf, axis, 0), tree["params"]["blocks"])
    attention = blocks["SelfAttention_0"]
    expected = [tree["params"]["Conv_0"]["kernel"].T, *blocks["Dense_0"]["kernel"]]
    expected += [*attention.pop("out")["kernel"].reshape(3, 12, 8)]
    expected += [w for part in attention.values() for w in part["kernel"].reshape(3, 8, 12)]
    (tmp_path / "state.msgpack").write_bytes(serialization.to_bytes(tree))
    for source in tree, tmp_path:
        assert_spectra(result := nv.analyze(source), expected)
        assert len(tensors_in(result)) == len(jax.tree.leaves(tree))


def test_a_flax_array_that_was_saved_in_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(serialization, "MAX_CHUNK_SIZE", 500)
    checkpoints.flax_msgpack(tmp_path / "state")
    assert b"chunked" in (tmp_path / "state").read_bytes()
    assert_spectra(nv.analyze(tmp_path / "state"), checkpoints.WEIGHTS.values())


@pytest.mark.parametrize("options", [{}, {"use_ocdbt": False}, {"use_zarr3": True}])
def test_a_flax_train_state_live_and_in_orbax(tmp_path, options):
    import optax
    from flax.training.train_state import TrainState

    params = jax.tree.map(lambda x: jnp.asarray(x, jnp.bfloat16), checkpoints.flax_params())
    state = TrainState.create(apply_fn=None, params=params["params"], tx=optax.adam(0.1))
    ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**options)).save(tmp_path / "7" / "default", state)
    expected = [w.astype(jnp.bfloat16) for w in checkpoints.WEIGHTS.values()]
    for source in state, tmp_path:
        assert_spectra(result := nv.analyze(source), expected)
        assert len(tensors_in(result)) == len(jax.tree.leaves(state))


def test_an_nnx_model_live_and_in_orbax(tmp_path):
    rngs = nnx.Rngs(0)
    layers = nnx.Conv(8, 12, (3, 3), rngs=rngs), nnx.Linear(12, 16, rngs=rngs)
    model = nnx.Sequential(*layers, nnx.BatchNorm(16, rngs=rngs), nnx.Dropout(0.1, rngs=rngs))
    kernel, dense = (np.asarray(layer.kernel[...]) for layer in layers)
    ocp.PyTreeCheckpointer().save(tmp_path / "state", nnx.state(model))
    for source in model, nnx.state(model), tmp_path:
        assert_spectra(nv.analyze(source), [kernel.transpose(3, 2, 0, 1), dense])


def test_keras_quantisation_is_skipped_live_and_saved(tmp_path):
    import keras

    layers = [keras.layers.Embedding(16, 16), keras.layers.Dense(16)]
    model = keras.Sequential([keras.Input((3,)), *layers])
    model.quantize("int8")
    model.save(tmp_path / "model.keras")
    for source in model, tmp_path:
        assert not nv.analyze(source).layers


@pytest.mark.parametrize("suffix", [".keras", ".weights.h5", ".h5"])
def test_every_kind_of_keras_layer_live_and_saved(tmp_path, suffix):
    import keras
    from keras import layers

    steps = [
        up := layers.Conv2DTranspose(10, 3),
        separable := layers.SeparableConv2D(12, 2, use_bias=False),
        depthwise := layers.DepthwiseConv2D(2),
        layers.BatchNormalization(),
        layers.Reshape((-1, 12)),
        conv := layers.Conv1D(14, 3, use_bias=False),
        both := layers.Bidirectional(layers.LSTM(8, return_sequences=True)),
    ]
    attention = layers.MultiHeadAttention(2, 9)
    x = inputs = keras.Input((4, 4, 9))
    for step in steps:
        x = step(x)
    model = keras.Model(inputs, attention(x, x))
    model.set_weights([heavy_tailed(*w.shape, seed=i) for i, w in enumerate(model.weights)])
    model.compile(keras.optimizers.Adam(), "mse")
    model.optimizer.build(model.trainable_variables)
    path = tmp_path / f"model{suffix}"
    model.save_weights(path) if "weights" in suffix else model.save(path)

    kernels = [w for layer in (up, separable, depthwise, conv) for w in layer.get_weights()]
    expected = [np.moveaxis(w, (-1, -2), (0, 1)) for w in kernels if w.ndim > 1]
    expected += [w for w in both.get_weights() if w.ndim > 1]
    *projections, out = attention.get_weights()[::2]
    expected += [*(w.reshape(16, 18) for w in projections), out.reshape(18, 16)]
    for source in model, path:
        assert_spectra(result := nv.analyze(source), expected)
        assert [layer.role for layer in result.layers].count("recurrent") == 4
        trained = sum(np.prod(w.shape) for w in model.trainable_weights)
        assert result.summary.parameters == trained


SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "vocab_size": 20}
NO_TOKENS = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"])
MOE = {"num_key_value_heads": 2, "intermediate_size": 24, "num_experts_per_tok": 2}


def model_of(kind, **options):
    config = transformers.AutoConfig.for_model(kind, **SMALL | NO_TOKENS | options)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


@pytest.mark.parametrize(
    ("kind", "options", "rows"),
    [
        ("gpt2", {}, [32, 32, 32]),
        ("gpt_neox", {"intermediate_size": 16}, [32, 32, 32]),
        ("bloom", {}, [32, 32, 32]),
        ("mpt", {}, [32, 32, 32]),
        ("gpt_bigcode", {}, [32, 8, 8]),
        ("gpt_bigcode", {"multi_query": False}, [32, 32, 32]),
        ("falcon", {}, [32, 8, 8]),
        ("falcon", {"new_decoder_architecture": True, "num_kv_heads": 2}, [32, 16, 16]),
        ("phi3", {"num_key_value_heads": 2, "intermediate_size": 24}, [32, 16, 16]),
    ],
)
def test_fused_qkv_is_split_as_the_model_splits_it(kind, options, rows):
    model = model_of(kind, **options)
    pieces = weights_of(model, split=True)
    [name] = [name[:-2] for name in pieces if name.endswith(".q")]
    assert [pieces[f"{name}.{part}"].size // 32 for part in "qkv"] == rows
    assert name in weights_of(model)

    def run_without(part):
        """Zero the entries of one piece; return the attention and what it gives the next layer."""
        fused, seen = model.get_parameter(f"{name}.weight"), []
        whole = fused.data
        fused.data = whole * ~torch.isin(whole, torch.tensor(pieces[f"{name}.{part}"]).float())
        after = list(model.get_submodule(name.rpartition(".")[0]).children())
        [out] = [m for m in after if getattr(m, "weight", whole).shape == (32, 32)]
        hook = out.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
        output = model(torch.tensor([[3, 4, 5]]), use_cache=True)
        hook.remove()
        fused.data = whole
        return output.past_key_values.layers[0], seen[0]

    for part in "qkv":
        cache, attended = run_without(part)
        assert (bool(cache.keys.any()), bool(attended.any())) == (part != "k", part != "v")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("mixtral", {"num_local_experts": 3}),
        ("gpt_oss", {"num_local_experts": 3, "head_dim": 8}),
        ("qwen3_moe", {"num_experts": 3, "moe_intermediate_size": 16}),  # square
        ("llama4_text", {"num_local_experts": 3, "head_dim": 8, "intermediate_size_mlp": 8}),
    ],
)
def test_stacked_experts_whole_and_split(kind, options):
    model = model_of(kind, **MOE | options)
    [(name, stack)] = [
        (n, p) for n, p in model.named_parameters() if "experts.gate_up_proj" in n[-20:]
    ]
    stack = stack.detach().numpy()
    result, whole, pieces = nv.analyze(model), weights_of(model), weights_of(model, split=True)
    assert tensors_in(result) >= set(model.state_dict())
    assert [layer.role for layer in result.layers].count("router") == 1
    np.testing.assert_array_equal([whole[f"{name}.{i}"] for i in range(3)], stack)
    gate = {"gpt_oss": stack[2, :, ::2], "llama4_text": stack[2, :, :24]}
    expected = gate.get(kind, stack[2, : stack.shape[1] // 2])
    np.testing.assert_array_equal(pieces[f"{name}.2.gate"], expected)


@pytest.mark.parametrize("model_type", ["invented", "qwen3_vl_moe"])
def test_square_fused_experts_stay_whole_unless_their_layout_is_known(tmp_path, model_type):
    stack, name = heavy_tailed(2, 64, 64), "mlp.experts.gate_up_proj"
    save_file({name: stack}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type, "hidden_size": 64}))
    result = nv.analyze(tmp_path, split=True)
    assert names(result.layers) == [f"{name}.0", f"{name}.1"]
    assert result.notes[0].startswith(f"Not split: {name}")
    if model_type != "invented":
        found = weights_of(tmp_path, split=True, layout="sio")
        np.testing.assert_array_equal(found[f"{name}.1.up"], stack[1, :, 32:])


def test_a_filter_takes_a_whole_stack_or_one_expert():
    tensors = {"experts.up": heavy_tailed(3, 20, 20)}
    assert len(nv.analyze(tensors, include="experts.up").layers) == 3
    result = nv.analyze(tensors, include="*.1")
    assert (names(result.layers), list(reasons(result))) == (
        ["experts.up.1"],
        ["experts.up.0", "experts.up.2"],
    )
