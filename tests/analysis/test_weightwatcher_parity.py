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


@pytest.mark.parametrize("model", MODELS)
def test_every_column_of_every_reference_layer(model):
    expected = pd.read_csv(REFERENCE / f"{model.replace('/', '--')}.csv", index_col="name")
    result = nv.analyze(model)
    table = result.to_pandas().set_index("name")
    assert set(table.index) - set(expected.index) == MODELS[model]
    np.testing.assert_allclose(table.loc[expected.index, expected.columns], expected, rtol=1e-6)
    assert result.summary.coverage > 0.99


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
