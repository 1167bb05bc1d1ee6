"""Each decoder against the library that owns its scheme, or else against its specification."""

import json

import gguf
import ml_dtypes
import numpy as np
import pytest
import torch
from checkpoints import write_gguf
from safetensors.torch import save_file
from support import heavy_tailed, reasons, svd_spectrum, tensors_in, weights_of
from torch import nn

import nnvitals as nv
from nnvitals.sources.decoding.numbers import small_floats

WEIGHT = heavy_tailed(160, 256)
GGML = gguf.GGMLQuantizationType


def save(folder, tensors, settings=None, prefix="layer."):
    tensors = {prefix + name: torch.as_tensor(t).contiguous() for name, t in tensors.items()}
    save_file(tensors, folder / "model.safetensors")
    if settings:
        (folder / "config.json").write_text(json.dumps({"quantization_config": settings}))
    return set(tensors)


def check(source, stored, expected, scheme, tolerance=1e-6):
    expected = torch.as_tensor(expected).double().numpy()
    result = nv.analyze(source)
    assert [(layer.name, layer.scheme) for layer in result.layers] == [("layer", scheme)]
    np.testing.assert_allclose(weights_of(source)["layer"], expected, rtol=tolerance, atol=1e-7)
    assert result.layers[0].norm == pytest.approx(svd_spectrum(expected).sum(), rel=9 * tolerance)
    assert tensors_in(result) == stored
    assert result.summary.parameters == expected.size


def check_skipped(source, why):
    result = nv.analyze(source)
    assert not result.layers
    assert any(why in reason for reason in reasons(result).values()), reasons(result)


@pytest.mark.parametrize("kind", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu", "e2m1fn"])
def test_every_code_of_the_small_floats(kind):
    values = small_floats(dtype := f"float{4 if kind == 'e2m1fn' else 8}_{kind}")
    codes = np.arange(values.size, dtype=np.uint8).view(getattr(ml_dtypes, dtype))
    np.testing.assert_array_equal(values, codes.astype(np.float32))


@pytest.mark.parametrize(
    "kind", [kind for kind in GGML if gguf.GGML_QUANT_SIZES[kind][0] > 1], ids=lambda k: k.name
)
def test_gguf_types(kind, tmp_path, rng):
    # The library decodes more types than it encodes. Bytes below 64 make only finite scales.
    shape = gguf.quant_shape_to_byte_shape((12, 512), kind)
    blocks = rng.integers(0, 64, shape, dtype=np.uint8)
    write_gguf(path := tmp_path / "m.gguf", {"layer.weight": blocks}, {"layer.weight": kind})
    [stored] = gguf.GGUFReader(path).tensors
    try:
        expected = gguf.dequantize(stored.data, kind)
    except NotImplementedError:
        check_skipped(path, kind.name)
    else:
        check(path, {"layer.weight"}, expected, f"gguf {kind.name}")


def test_gguf_dimensions_are_reversed(tmp_path):
    small, experts = heavy_tailed(4, 10), heavy_tailed(3, 48, 256)
    tensors = {"a.weight": small, "b.weight": gguf.quantize(experts[0], GGML.Q8_0)}
    tensors["c.weight"] = gguf.quantize(experts[0], GGML.BF16)
    tensors["blk.0.ffn_up_exps.weight"] = gguf.quantize(experts, GGML.Q8_0)
    types = dict.fromkeys(list(tensors)[1:], GGML.Q8_0) | {"c.weight": GGML.BF16}
    write_gguf(tmp_path / "m.gguf", tensors, types)
    found = weights_of(tmp_path)
    np.testing.assert_array_equal(found.pop("a"), small)
    for name, source in zip(found, [experts[0], *experts, experts[0]], strict=True):
        np.testing.assert_allclose(found[name], source, atol=np.abs(source).max() / 200)


@pytest.mark.parametrize("kind", ["nf4", "fp4"])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("storage", [torch.uint8, torch.bfloat16])
@pytest.mark.parametrize("shape", [(160, 256), (100, 72)])
def test_bitsandbytes_4_bit(tmp_path, kind, nested, storage, shape):
    from bitsandbytes import functional

    weight = torch.tensor(heavy_tailed(*shape))
    codes, state = functional.quantize_4bit(
        weight, quant_type=kind, compress_statistics=nested, quant_storage=storage
    )
    parts = {f"weight.{name}": part for name, part in state.as_dict(packed=True).items()}
    stored = save(tmp_path, {"weight": codes, **parts})
    expected = functional.dequantize_4bit(codes.view(torch.uint8).reshape(-1, 1), state)
    check(tmp_path, stored, expected, f"bitsandbytes {kind}", 1e-5)


@pytest.mark.parametrize("bits", [4, 8])
def test_bitsandbytes_layers_live_and_saved(tmp_path, bits):
    import bitsandbytes as bnb

    if bits == 8:
        layer = bnb.nn.Linear8bitLt(256, 160, bias=False, has_fp16_weights=False)
    else:
        layer = bnb.nn.LinearNF4(256, 160, bias=False)
    layer.load_state_dict({"weight": torch.tensor(WEIGHT)})
    model = nn.ModuleDict({"layer": layer}).to("cpu")
    stored = save(tmp_path, layer.state_dict())
    if bits == 8:
        expected = bnb.functional.int8_vectorwise_dequant(layer.weight.data, layer.weight.SCB)
    else:
        expected = bnb.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
    for source in tmp_path, model:
        check(source, stored, expected, f"bitsandbytes {'int8' if bits == 8 else 'nf4'}", 1e-5)


def compressed(preset, folder):
    """Quantise WEIGHT, save it, and return the names stored and the library's own decoding."""
    from compressed_tensors import quantization
    from compressed_tensors.compressors import ModelCompressor
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    model = nn.ModuleDict({"layer": (layer := nn.Linear(256, 160, bias=False))})
    layer.weight.data = torch.tensor(WEIGHT)
    scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
    scheme.input_activations = (
        None if "W" in preset and "A16" in preset else scheme.input_activations
    )
    config = quantization.QuantizationConfig(config_groups={"all": scheme})
    quantization.apply_quantization_config(model, config)
    high = 0.3 + torch.rand(layer.weight_scale.shape, generator=torch.manual_seed(0))
    overall = None
    if hasattr(layer, "weight_global_scale"):
        overall = layer.weight_global_scale.data = generate_gparam(-high.max(), high.max())
    scale, zero = calculate_qparams(-high / 2, high, scheme.weights, overall)
    layer.weight_scale.data = scale.to(layer.weight_scale.dtype)
    if hasattr(layer, "weight_zero_point"):
        layer.weight_zero_point.data = zero
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    stored = save(folder, layer.state_dict())
    (folder / "config.json").write_text("{}")
    compressor.update_config(folder)
    compressor.decompress_model(model)
    return stored, layer.weight.data


@pytest.mark.parametrize(
    ("preset", "scheme"),
    [
        *[(f"W{bits}A16", f"compressed-tensors int{bits}") for bits in (2, 3, 4, 8)],
        ("W4A16_ASYM", "compressed-tensors int4"),
        ("W8A8", "int8 row"),
        ("FP8", "fp8 tensor"),
        ("FP8_DYNAMIC", "fp8 row"),
        ("FP8_BLOCK", "fp8 block"),
        ("MXFP8A16", "fp8 block"),
        ("MXFP4A16", "mxfp4"),
        ("NVFP4A16", "nvfp4"),
    ],
)
def test_compressed_tensors(tmp_path, preset, scheme):
    stored, expected = compressed(preset, tmp_path)
    check(tmp_path, stored, expected, scheme, max(torch.finfo(expected.dtype).eps * 2, 1e-6))


def test_a_newer_format_of_compressed_tensors_is_skipped(tmp_path):
    compressed("MXFP6A16", tmp_path)
    assert not nv.analyze(tmp_path).layers


@pytest.mark.parametrize("packed_fp4", [False, True])
def test_block_scales_as_transformers_reads_them(tmp_path, rng, packed_fp4):
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    if packed_fp4:  # experts of some fp8 models are 4-bit floats, labelled as int8
        codes = torch.tensor(rng.integers(-128, 128, (64, 128), dtype=np.int8))
        scale = torch.tensor(2.0 ** rng.integers(-9, 0, (64, 8))).to(torch.float8_e8m0fnu)
    else:
        codes = torch.tensor(100 * heavy_tailed(256, 256)).to(torch.float8_e4m3fn)
        scale = torch.tensor([[0.01, 0.02], [0.04, 0.08]])
    settings = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    stored = save(tmp_path, {"weight": codes, "weight_scale_inv": scale}, settings)
    expected = Fp8Dequantize(None)._dequantize_one(codes, scale, torch.float32)
    check(tmp_path, stored, expected, "mxfp4" if packed_fp4 else "fp8 block")


def test_fp8_scales_in_another_shard_and_without_them(tmp_path):
    codes = torch.tensor(100 * heavy_tailed(256, 256)).to(torch.float8_e4m3fn)
    scale = torch.tensor([[0.01, 0.02], [0.04, 0.08]])
    save_file({"layer.weight": codes}, tmp_path / "a.safetensors")
    check_skipped(tmp_path, "no scales")
    save_file({"layer.weight_scale_inv": scale}, tmp_path / "b.safetensors")
    expected = codes.float() * torch.kron(scale, torch.ones(128, 128))
    check(tmp_path, {"layer.weight", "layer.weight_scale_inv"}, expected, "fp8 block")


def test_the_block_size_comes_from_the_config_and_not_from_division(tmp_path):
    codes = torch.tensor(100 * heavy_tailed(200, 128)).to(torch.float8_e4m3fn)
    tensors = {"weight": codes, "weight_scale_inv": torch.tensor([[1.0], [3.0]])}
    save(tmp_path, tensors)
    check_skipped(tmp_path, "weight_block_size")
    stored = save(tmp_path, tensors, {"quant_method": "fp8", "weight_block_size": [128, 128]})
    check(tmp_path, stored, torch.cat([codes[:128].float(), 3 * codes[128:].float()]), "fp8 block")


def test_mxfp4_experts(tmp_path, rng):
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    blocks = torch.tensor(rng.integers(0, 256, (3, 48, 2, 16), dtype=np.uint8))
    scales = torch.tensor(rng.integers(118, 128, (3, 48, 2), dtype=np.uint8))
    tensors = {"down_proj_blocks": blocks, "down_proj_scales": scales}
    stored = save(tmp_path, tensors, {"quant_method": "mxfp4"}, "mlp.experts.")
    expected = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    found = weights_of(tmp_path)
    assert list(found) == [f"mlp.experts.down_proj.{i}" for i in range(3)]
    np.testing.assert_array_equal(list(found.values()), expected)
    assert tensors_in(nv.analyze(tmp_path)) == stored


@pytest.mark.parametrize(
    ("mode", "bits"), [*[("affine", n) for n in (2, 3, 4, 6, 8)], ("mxfp4", 4)]
)
def test_mlx(tmp_path, mode, bits):
    import mlx.core as mx

    settings = {"group_size": 32, "bits": bits, "mode": mode}
    parts = mx.quantize(mx.array(WEIGHT), **settings)
    tensors = dict(zip(["layer.weight", "layer.scales", "layer.biases"], parts, strict=False))
    mx.save_safetensors(tmp_path / "model.safetensors", tensors)
    check_skipped(tmp_path, "config.json")
    (tmp_path / "config.json").write_text(json.dumps({"quantization": settings}))
    expected = np.array(mx.dequantize(*parts, **settings).astype(mx.float32))
    check(tmp_path, set(tensors), expected, f"mlx int{bits}" if mode == "affine" else mode, 1e-4)


def packed(codes, bits):
    """Each row as one long number with its first code lowest, cut into 32-bit words."""
    numbers = [sum(int(code) << bits * i for i, code in enumerate(row)) for row in codes]
    data = b"".join(number.to_bytes(codes.shape[1] * bits // 8, "little") for number in numbers)
    return np.frombuffer(data, "<i4").reshape(len(codes), -1).copy()


def rounded(bits, symmetric, groups):
    """Codes of shape (in, out), zeros and scales for each group of inputs, and their weights."""
    weight, top = np.random.default_rng(0).normal(size=(128, 96)), 2**bits - 1
    grouped = np.array([weight[groups == g] for g in range(groups.max() + 1)])
    scales = (np.ptp(grouped, axis=1) / top).astype(np.float16)
    zeros = np.clip(np.round(-grouped.min(axis=1) / scales), 1, top)
    zeros = np.full_like(zeros, 2 ** (bits - 1)) if symmetric else zeros
    codes = np.clip(np.round(weight / scales[groups]) + zeros[groups], 0, top)
    return codes, zeros, scales, ((codes - zeros[groups]) * scales[groups]).T


def gptq(bits, symmetric, stored_less):
    groups = np.random.default_rng(0).permutation(128).astype(np.int32) // 32
    codes, zeros, scales, weights = rounded(bits, symmetric, groups)
    tensors = {"qweight": packed(codes.T, bits).T, "qzeros": packed(zeros - stored_less, bits)}
    return tensors | {"scales": scales, "g_idx": groups}, weights


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
@pytest.mark.parametrize(
    ("settings", "stored_less"),
    [
        ({"quant_method": "gptq"}, 1),
        ({"quant_method": "gptq", "checkpoint_format": "gptq_v2"}, 0),
        ({"quant_method": "auto-round", "packing_format": "auto_round"}, 0),
    ],
)
def test_gptq(tmp_path, bits, settings, stored_less):
    tensors, expected = gptq(bits, False, stored_less)
    stored = save(tmp_path, tensors, settings)
    check(tmp_path, stored, expected, f"gptq int{bits}")


@pytest.mark.parametrize("stored_less", [0, 1])
def test_a_mislabelled_gptq_file_gives_no_false_top_eigenvalue(tmp_path, stored_less):
    tensors, expected = gptq(4, True, stored_less)
    check(tmp_path, save(tmp_path, tensors, {"quant_method": "gptq"}), expected, "gptq int4")

    wrong = {"quant_method": "gptq", "checkpoint_format": "gptq_v2" if stored_less else "gptq"}
    save(tmp_path, gptq(4, False, stored_less)[0], wrong)
    [layer] = nv.analyze(tmp_path).layers
    assert (layer.lambda_max, "off by one" in layer.cause) == (None, True)


def test_awq(tmp_path):
    codes, zeros, scales, expected = rounded(4, False, np.arange(128) // 32)
    order = (np.arange(0, 96, 8)[:, None] + [0, 2, 4, 6, 1, 3, 5, 7]).ravel()
    tensors = {"qweight": packed(codes[:, order], 4), "qzeros": packed(zeros[:, order], 4)}
    settings = {"quant_method": "awq", "version": "gemm", "group_size": 32}
    check(tmp_path, save(tmp_path, tensors | {"scales": scales}, settings), expected, "awq int4")
    save(tmp_path, tensors | {"scales": scales}, settings | {"version": "gemv"})
    check_skipped(tmp_path, "gemv")


@pytest.mark.parametrize(
    ("codes", "scales", "method", "name"),
    [
        ("weight", "weight_scale", "bitnet", "bitnet"),
        ("weight", "weight_scale", "invented", "invented"),
        ("codes", "codebooks", None, "AQLM"),
        ("W_q", "zero", None, "HQQ"),
        ("trellis", "suh", None, "EXL3"),
    ],
)
def test_other_schemes_are_skipped_by_name(tmp_path, codes, scales, method, name):
    tensors = {codes: np.ones((32, 32), np.int8), scales: heavy_tailed(32, 32)}
    save(tmp_path, tensors, method and {"quant_method": method})
    check_skipped(tmp_path, name)
