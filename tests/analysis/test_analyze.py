import dataclasses
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import heavy_tailed, names, reasons
from threadpoolctl import threadpool_info

import nnvitals as nv

BLOCKS = {
    f"h.{i}.{kind}.weight": heavy_tailed(48, 32, seed=i)
    for i in (10, 2, 1)
    for kind in ("mlp", "attn")
}


def test_layers_come_in_natural_order():
    assert names(nv.analyze(BLOCKS, include="*.mlp").layers) == ["h.1.mlp", "h.2.mlp", "h.10.mlp"]


def test_filtered_layers_are_accounted_for():
    result = nv.analyze(BLOCKS, include=["h.1*", "h.2.mlp.weight"], exclude="h.10.*")
    assert names(result.layers) == ["h.1.attn", "h.1.mlp", "h.2.mlp"]
    assert list(reasons(result).values()) == ["left out by a filter"] * 3
    assert result.summary.coverage == 0.5


def test_summary_averages_hidden_layers_and_counts_parameters_once():
    table = heavy_tailed(100, 32)
    extra = {
        "wte.weight": table,
        "lm_head.weight": table,
        "h.1.mlp.bias": np.ones(48),
        "h.1.attn.bias": np.ones((1, 1, 64, 64)),
    }
    result = nv.analyze(BLOCKS | extra)
    alphas = [layer.alpha for layer in result.layers if layer.name != "wte"]
    summary = result.summary
    assert (summary.layers, summary.layers_averaged, summary.tensors_skipped) == (7, 6, 3)
    assert summary.alpha_mean == pytest.approx(statistics.mean(alphas))
    assert summary.alpha_median == pytest.approx(statistics.median(alphas))
    assert summary.parameters_covered == 6 * 48 * 32 + 3200 == summary.parameters - 48


def test_any_number_of_workers_gives_the_same_result_and_restores_blas():
    before = threadpool_info()
    assert nv.analyze(BLOCKS, workers=1) == nv.analyze(BLOCKS, workers=5)
    assert threadpool_info() == before


def test_overlapping_runs_restore_blas():
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert len({result.summary for result in pool.map(nv.analyze, [BLOCKS] * 12)}) == 1
    assert threadpool_info() == before


@pytest.mark.parametrize(
    ("name", "shape", "averaged"),
    [
        ("conv.weight", (32, 16, 3), 1),
        ("rnn.weight_hh", (32, 32), 1),
        ("lm_head.weight", (32, 32), 0),
        ("router.weight", (32, 32), 0),
    ],
)
def test_which_roles_are_averaged(name, shape, averaged):
    summary = nv.analyze({name: heavy_tailed(*shape)}).summary
    assert (summary.layers_fitted, summary.layers_averaged) == (1, averaged)


def test_one_large_layer_and_every_extra_are_the_same_for_any_number_of_workers():
    weights = BLOCKS | {"large": heavy_tailed(1100, 1100)}
    one, two = (nv.analyze(weights, extras="all", workers=count) for count in (1, 2))
    assert one == two
    np.testing.assert_array_equal(one.layers[-1].eigenvalues, two.layers[-1].eigenvalues)


def test_results_are_frozen():
    layer = nv.analyze(BLOCKS).layers[0]
    with pytest.raises(dataclasses.FrozenInstanceError):
        layer.alpha = 2
    with pytest.raises(ValueError, match="read-only"):
        layer.eigenvalues[0] = 0


def test_pandas_columns_are_numeric_even_when_nothing_was_measured():
    table = nv.analyze(np.zeros((9, 9))).to_pandas()
    assert table.alpha.dtype == np.float64
    assert table.alpha.isna().all()
    assert nv.analyze({"bias": np.ones(3)}).to_pandas().shape == (0, table.shape[1])


def test_printing_shows_every_layer_and_spells_out_control_characters():
    result = nv.analyze({"a\x1b[2J\n[red]": heavy_tailed(32, 32), "z": np.eye(9), "\x07": 1})
    text = str(result)
    assert text.replace("\n", "").isprintable()
    assert text.partition("verdict\n")[2].split()[:4] == [
        r"a\x1b[2J\n[red]",
        "dense",
        "32x32",
        f"{result.layers[0].alpha:.2f}",
    ]
    assert "flat spectrum" in text


@pytest.mark.parametrize(
    ("source", "options", "builtin", "message"),
    [
        (None, {}, TypeError, "type NoneType"),
        ({}, {}, ValueError, "no tensors"),
        (np.ones(5), {}, ValueError, "vector"),
        (np.ones((9, 9), np.int8), {}, ValueError, "int8"),
        ({"a.b": [1], "a": {"b": [2]}}, {}, ValueError, "2 tensors are named 'a.b'"),
        (["a.safetensors", "b.safetensors"], {}, TypeError, "one path or module at a time"),
        (list(BLOCKS.items()), {}, TypeError, "mapping of names"),
        ({"model": object()}, {}, TypeError, "no array"),
        ([], {}, ValueError, "shape"),
        ([[1, 2], [3, 4]], {}, ValueError, "int64"),
        (BLOCKS, {"include": "mlp"}, ValueError, "whole name"),
        (BLOCKS, {"include": 3}, TypeError, "glob"),
        (BLOCKS, {"conv": "fft"}, ValueError, "pooled, slices, flat"),
        (BLOCKS, {"extras": ["hill", "mp_fit"]}, ValueError, "'mp_fit'. Choose from: hill"),
        (BLOCKS, {"extras": True}, ValueError, "unknown extra"),
        (BLOCKS, {"workers": 0}, ValueError, "at least 1"),
    ],
)
def test_bad_input_is_named(source, options, builtin, message):
    with pytest.raises(nv.Error, match=message) as caught:
        nv.analyze(source, **options)
    assert isinstance(caught.value, builtin)


def test_no_framework_or_heavy_library_is_imported():
    code = "import sys, numpy, nnvitals; nnvitals.analyze(numpy.eye(9)); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "nnvitals" in loaded
    assert not {"torch", "pandas", "scipy", "huggingface_hub", "ml_dtypes"} & set(loaded)
