"""ONNX files, against what ONNX Runtime computes with them."""

import checkpoints
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from support import assert_spectra, heavy_tailed, names, reasons, tensors_in, weights_of

import nnvitals as nv
from nnvitals.sources.containers.onnx import _USES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
WEIGHT = heavy_tailed(64, 24)
X, Y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in "xy")


def save(path, nodes, **stored):
    tensors = [
        value if isinstance(value, TensorProto) else numpy_helper.from_array(value, name)
        for name, value in stored.items()
    ]
    graph = helper.make_graph(nodes, "graph", [X], [Y], tensors)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def check_against_the_runtime(path, scheme, tolerance=1e-6):
    """A model that multiplies by one matrix turns the identity into that matrix."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    [expected] = onnxruntime.InferenceSession(path, options).run(None, {"x": np.eye(64, dtype="f")})
    [found], result = weights_of(path).values(), nv.analyze(path)
    found = found if found.shape == expected.shape else found.T
    np.testing.assert_allclose(found, expected, atol=tolerance)
    assert result.layers[0].scheme == scheme
    assert tensors_in(result) == set(names(onnx.load(path).graph.initializer))


@pytest.mark.parametrize("kind", ["QInt8", "QUInt8"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_quantisation(tmp_path, kind, per_channel):
    plain = save(tmp_path / "a", [helper.make_node("MatMul", ["x", "w"], ["y"], "m")], w=WEIGHT)
    options = {"weight_type": quantization.QuantType[kind], "reduce_range": True}
    quantization.quantize_dynamic(plain, tmp_path / "b", per_channel=per_channel, **options)
    check_against_the_runtime(tmp_path / "b", f"onnx {kind[1:].lower()}")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int4", "uint4"])
@pytest.mark.parametrize(
    ("scales", "options"),
    [((), {}), ((24,), {}), ((64,), {"axis": 0}), ((3, 24), {"axis": 0, "block_size": 24})],
)
def test_dequantize_linear(tmp_path, rng, dtype, scales, options):
    def codes(name, shape):
        values = rng.integers(0, 16, shape).ravel() - (8 if dtype[0] == "i" else 0)
        return helper.make_tensor(name, getattr(TensorProto, dtype.upper()), shape, values)

    nodes = [
        helper.make_node("DequantizeLinear", ["q", "s", "z"], ["w"], **options),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    scale = np.array(rng.uniform(0.01, 0.1, scales), "f")
    path = save(tmp_path / "a", nodes, q=codes("q", (64, 24)), s=scale, z=codes("z", scales))
    check_against_the_runtime(path, f"onnx {dtype}")


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("inputs", ["xqs", "xqsz"])
def test_matmul_n_bits(tmp_path, rng, bits, inputs):
    sizes = {"K": 64, "N": 24, "bits": bits, "block_size": 16}
    node = helper.make_node("MatMulNBits", list(inputs), ["y"], domain="com.microsoft", **sizes)
    stored = {
        "q": rng.integers(0, 256, (24, 4, 2 * bits), np.uint8),
        "s": rng.uniform(0.001, 0.01, (24, 4)).astype("f"),
        "z": rng.integers(0, 256, (24, bits // 2), np.uint8),
    }
    path = save(tmp_path / "a", [node], **{name: stored[name] for name in inputs[1:]})
    check_against_the_runtime(path, f"onnx int{bits}")


def test_weights_behind_other_nodes_and_in_subgraphs(tmp_path):
    half = helper.make_tensor("half", TensorProto.FLOAT16, (24, 64), WEIGHT.T.astype("f2").ravel())
    inner = [helper.make_node("Gemm", ["x", "inner"], ["y"], transB=1)]
    branch = helper.make_graph(inner, "b", [], [Y], [numpy_helper.from_array(3 * WEIGHT, "inner")])
    nodes = [
        helper.make_node("Cast", ["half"], ["wide"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["wide"], ["turned"]),
        helper.make_node("MatMul", ["x", "turned"], ["a"]),
        helper.make_node("Constant", [], ["fixed"], value=numpy_helper.from_array(2 * WEIGHT)),
        helper.make_node("MatMul", ["a", "fixed"], ["b"]),
        helper.make_node("Add", ["b", "offsets"], ["c"]),
        helper.make_node("If", ["c"], ["y"], then_branch=branch),
    ]
    result = nv.analyze(save(tmp_path / "a", nodes, half=half, offsets=WEIGHT))
    assert_spectra(result, [WEIGHT.astype("f2"), 2 * WEIGHT, 3 * WEIGHT])
    assert reasons(result) == {"offsets": "not the weight of any layer (used by Add)"}


def test_a_recurrent_layer_has_a_row_for_each_direction(tmp_path):
    model = torch.nn.LSTM(12, 10, bidirectional=True)
    torch.onnx.export(model, (torch.ones(2, 1, 12),), tmp_path / "a", dynamo=False)
    result = nv.analyze(tmp_path / "a")
    assert_spectra(result, [p.detach() for p in model.parameters() if p.ndim == 2])
    assert {layer.role for layer in result.layers} == {"recurrent"}


@pytest.mark.parametrize("per_channel", [False, True])
def test_quantised_recurrent_layers_and_whole_networks(tmp_path, per_channel):
    model = torch.nn.LSTM(12, 10, bidirectional=True)
    for factor, parameter in enumerate(model.parameters()):
        parameter.data *= 2**factor  # so that no scale can stand in for another
    torch.onnx.export(model, (torch.ones(2, 1, 12),), tmp_path / "lstm", dynamo=False)
    checkpoints.onnx(tmp_path / "network")
    for path in tmp_path / "lstm", tmp_path / "network":
        quantization.quantize_dynamic(path, tmp_path / "q", per_channel=per_channel)
        result = nv.analyze(tmp_path / "q")
        assert all(layer.scheme for layer in result.layers)
        expected = sorted(layer.norm for layer in nv.analyze(path).layers)
        assert sorted(layer.norm for layer in result.layers) == pytest.approx(expected, rel=0.02)


def test_the_table_of_operators_agrees_with_the_runtimes_schemas():
    schemas = onnxruntime.capi.onnxruntime_pybind11_state.get_all_operator_schema()
    inputs = {schema.name: [item.name.lower() for item in schema.inputs] for schema in schemas}
    for operator, uses in _USES.items():
        for use in (use for use in uses if use.zero):
            weight, named = inputs[operator][use.weight], inputs[operator]
            assert named[use.zero] in (f"{weight}_zero_point", "zero_points")
            assert not use.scale or named[use.scale] in (f"{weight}_scale", "scales")


def test_the_hub_caches_links_are_followed(tmp_path):
    checkpoints.onnx_external(tmp_path / "blobs")
    (snapshot := tmp_path / "snapshots" / "commit").mkdir(parents=True)
    for number, name in enumerate(["model.onnx", "model.data"]):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / str(number))
        (snapshot / name).symlink_to(f"../../blobs/{number}")
    assert_spectra(nv.analyze(snapshot), checkpoints.WEIGHTS.values())


@pytest.mark.parametrize("location", ["../other", "{}/other", "link"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (tmp_path / "other").write_bytes(WEIGHT.tobytes())
    (folder := tmp_path / "model").mkdir()
    (folder / "link").symlink_to(tmp_path / "other")
    tensor = TensorProto(name="w", dims=WEIGHT.shape, data_type=1, data_location="EXTERNAL")
    tensor.external_data.add(key="location", value=location.format(tmp_path))
    save(folder / "model.onnx", [helper.make_node("MatMul", ["x", "w"], ["y"])], w=tensor)
    with pytest.raises(nv.InputError, match="outside its folder"):
        nv.analyze(folder)
