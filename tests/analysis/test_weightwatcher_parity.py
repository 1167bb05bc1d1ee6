import inspect
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import weightwatcher
from support import heavy_tailed, svd_spectrum

import nnvitals as nv

REFERENCE = Path(__file__).parents[1] / "reference"
# Each model, with the layers that WeightWatcher drops for being too large or too small.
MODELS = {
    "openai-community/gpt2": {"wte"},
    "google-bert/bert-base-uncased": {
        "bert.embeddings.token_type_embeddings",
        "cls.seq_relationship",
    },
    "HuggingFaceTB/SmolLM2-135M-Instruct": set(),
    "microsoft/resnet-50": set(),
    "sentence-transformers/all-MiniLM-L6-v2": {"embeddings.token_type_embeddings"},
}
NOT_METRICS = ["layer_id", "name", "longname", "layer_type", "has_esd"]
analyze_once = cache(nv.analyze)


@pytest.mark.parametrize("model", MODELS)
def test_every_column_of_every_reference_layer(model):
    expected = pd.read_csv(REFERENCE / f"{model.replace('/', '--')}.csv", index_col="name")
    result = analyze_once(model)
    table = result.to_pandas().set_index("name")
    assert set(table.index) - set(expected.index) == MODELS[model]
    np.testing.assert_allclose(table.loc[expected.index, expected.columns], expected, rtol=1e-3)
    np.testing.assert_allclose(table.alpha[expected.index], expected.alpha, rtol=1e-5)
    assert result.summary.coverage > 0.99
    assert result.summary.verdicts["random-like"] <= 0.03 * len(result.layers)


def test_gpt2_as_in_table_2_of_martin_peng_and_mahoney():
    # That table leaves out the token embedding, halves the eigenvalues and does not square norms.
    table = analyze_once("openai-community/gpt2").to_pandas().query("name != 'wte'")
    halving = np.log10(2)
    ours = [
        table.log_norm.mean() / 2 - halving / 2,
        table.log_spectral_norm.mean() - halving,
        (table.alpha_weighted - table.alpha * halving).mean(),
        (table.log_alpha_norm - table.alpha * halving).mean(),
    ]
    assert len(table) == 49
    assert ours == pytest.approx([2.04, 2.54, 9.62, 9.87], rel=0.01)


@pytest.mark.parametrize("shape", [(48, 32, 3, 3), (24, 40, 1, 3)])
def test_kernel_positions_one_by_one(shape):
    weights = {"layer.weight": torch.tensor(heavy_tailed(*shape))}
    expected = weightwatcher.WeightWatcher().analyze(model=weights, pool=False)
    table = nv.analyze(weights, conv="slices").to_pandas()
    columns = ["alpha", "xmin", "D", "alpha_weighted", "log_norm", "num_evals"]
    np.testing.assert_allclose(table[columns], expected[columns], rtol=1e-5)


@pytest.mark.parametrize("shape", [(96, 64), (12, 40), (48, 32, 3, 3), (16, 24, 1, 1)])
@pytest.mark.parametrize("dead_units", [0, 2])
def test_every_default_column_of_a_live_run(shape, dead_units):
    weight = torch.tensor(heavy_tailed(*shape))
    weight[:dead_units] = weight[:, :dead_units] = 0
    weights = {"layer.weight": weight}
    expected = weightwatcher.WeightWatcher().analyze(model=weights).drop(columns=NOT_METRICS)
    ours = nv.analyze(weights).layers[0]
    assert len(expected.columns) == 27
    for column, value in expected.iloc[0].items():
        if column == "sv_min" and ours.rf > 1:  # WeightWatcher reports the largest slice minimum
            value = svd_spectrum(weight)[0] ** 0.5
        assert getattr(ours, column) == pytest.approx(value), column


def test_the_docs_account_for_every_option_and_column():
    docs = Path(__file__).parents[2] / "docs"
    text = (docs / "weightwatcher.md").read_text()
    weights = {"layer.weight": torch.tensor(heavy_tailed(60, 50))}
    watcher = weightwatcher.WeightWatcher()
    everything = dict.fromkeys(["mp_fit", "randomize", "detX", "vectors"], True)
    theirs = watcher.analyze(model=weights, fix_fingers="clip_xmax", **everything)
    renamed = set(theirs) - set(nv.analyze(weights, extras="all").to_pandas())
    names = [*renamed, *inspect.signature(watcher.analyze).parameters]
    assert not [name for name in names if not re.search(f"`{name}[`=]", text)]
