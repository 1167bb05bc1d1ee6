import json
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import safetensors
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save
from safetensors.torch import save_file
from support import heavy_tailed, names, reasons, svd_spectrum, write_shards

import nnvitals as nv
from nnvitals.sources.containers import list_source
from nnvitals.sources.decoding.numbers import widen

FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
VALID = save({"a.weight": heavy_tailed(9, 8), "a.bias": np.ones(9, np.float16)})
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["F32", "BF16", "X"]),
    st.lists,
    max_leaves=4,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("file") / "model.safetensors"


def packed(header, data=b""):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(begin, end, shape=(2,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@given(
    tensors=st.dictionaries(
        st.text(max_size=8),
        st.tuples(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.sampled_from(FLOATS)),
    )
)
def test_reads_what_the_formats_library_wrote(path, tensors):
    written = {
        name: torch.tensor(heavy_tailed(*shape)).to(dtype)
        for name, (shape, dtype) in tensors.items()
    }
    save_file(written, path)
    listed = list_source(path, None, None, False).tensors
    assert set(names(listed)) == set(written)
    for tensor in listed:
        start, stop = tensor.shape[0] // 2, tensor.shape[0]
        expected = written[tensor.name][start:].double().numpy()
        np.testing.assert_array_equal(widen(tensor.reader.rows(start, stop)), expected)


def test_every_bfloat16_code_widens_as_ml_dtypes_does():
    codes = np.arange(2**16, dtype=np.uint16)
    np.testing.assert_array_equal(widen(codes), codes.view(ml_dtypes.bfloat16).astype(np.float32))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_file_gives_the_spectrum_of_its_weights(path, dtype):
    weights = {
        "tall.weight": torch.tensor(heavy_tailed(140_000, 32)).to(dtype),
        "wide.weight": torch.tensor(heavy_tailed(16, 40, 3)).to(dtype),
    }
    save_file(weights, path)
    result = nv.analyze(path)
    assert result.layers == nv.analyze(weights).layers
    for layer, weight in zip(result.layers, weights.values(), strict=True):
        np.testing.assert_allclose(layer.eigenvalues, svd_spectrum(weight.double()), rtol=1e-9)


@pytest.mark.parametrize(
    "dtype",
    [
        torch.int8,
        torch.uint8,
        torch.uint16,
        torch.int32,
        torch.float8_e4m3fn,
        torch.float8_e5m2,
        torch.float8_e4m3fnuz,
        torch.float8_e8m0fnu,
    ],
)
def test_codes_without_known_scales_are_never_read_as_weights(path, dtype):
    weights = {"q.weight": torch.ones(16, 16).to(dtype), "q.scales": torch.rand(16, 16)}
    save_file(weights, path)
    for result in nv.analyze(path), nv.analyze(weights):
        assert not result.layers
        assert "quantised codes" in reasons(result)["q"]
        assert (result.summary.parameters, result.summary.coverage) == (256, 0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (VALID[:20], "truncated"),
        (VALID[:-3], "truncated: at least 3 bytes"),
        (VALID + b"xx", "2 bytes belong to no tensor"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\x03\x04" + bytes(40), "zip archive that is truncated"),
        (b"GGUF" + bytes(40), "GGUF"),
        (b"<!doctype html>", "web page"),
        (b"hello", "not a checkpoint"),
        (b"\xff" * 8 + b"{}", "not a checkpoint"),
        (b"\x02" + bytes(7) + b"{[", "not valid JSON"),
        (packed({}), "no tensors"),
        (packed({"a": entry(0, 8), "b": entry(4, 12)}, bytes(12)), "overlap"),
        (packed({"a": entry(0, 8, shape=[3])}, bytes(8)), "does not match"),
        (packed({"a": entry(0, 8, shape=[-1, -2])}, bytes(8)), "malformed"),
        (packed({"a": entry(0, 2**62, shape=[2**30, 2**30])}), "truncated"),
        (packed({"a" * 1001: entry(0, 8)}, bytes(8)), "1,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(path, content, message):
    path.write_bytes(content)
    with pytest.raises(nv.InputError, match=message) as caught:
        nv.analyze(path)
    assert str(path) in str(caught.value)


@given(length=st.integers(0, len(VALID) - 1))
def test_every_truncation_is_refused(path, length):
    path.write_bytes(VALID[:length])
    with pytest.raises(nv.InputError):
        nv.analyze(path)


def check_against_the_library(path, content):
    """Whatever the format's library accepts we list in full; the rest may only raise our error."""
    path.write_bytes(content)
    try:
        expected = len(safetensors.deserialize(content))
    except safetensors.SafetensorError:
        expected = None
    try:
        result = nv.analyze(path)
    except nv.InputError:
        assert not expected
    else:
        assert expected in (None, len(result.layers) + len(result.skipped))


@given(position=st.integers(0, len(VALID) - 1), byte=st.integers(0, 255))
def test_a_changed_byte(path, position, byte):
    check_against_the_library(path, VALID[:position] + bytes([byte]) + VALID[position + 1 :])


@given(key=st.sampled_from(["dtype", "shape", "data_offsets"]), value=JSON_VALUES)
def test_a_changed_header_field(path, key, value):
    check_against_the_library(path, packed({"a": entry(0, 16, [2, 2]) | {key: value}}, bytes(16)))


def test_memory_does_not_grow_with_the_number_of_shards(tmp_path):
    weight = heavy_tailed(8192, 128)
    write_shards(tmp_path, {f"{i}.safetensors": {f"h.{i}.weight": weight} for i in range(40)})

    def peak(include):
        tracemalloc.start()
        try:
            nv.analyze(tmp_path, include=include, workers=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak("*") < peak("h.[0-3]") + weight.nbytes
