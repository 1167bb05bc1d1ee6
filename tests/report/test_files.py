import csv
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import heavy_tailed

import nnvitals as nv

# Written by the release that introduced each format version. Never regenerate these.
SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture(scope="module")
def result():
    return nv.analyze(
        {
            "good.weight": heavy_tailed(32, 24),
            "good.bias": np.ones(32),
            "nan": np.full((8, 8), np.nan),
            "zero": np.zeros((8, 8)),
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


def test_json_is_strict_and_loads_whole(result, tmp_path):
    nv.save(result, tmp_path / "a.json")
    document = json.loads((tmp_path / "a.json").read_text(), parse_constant=pytest.fail)
    assert document["format_version"] == 1
    assert [layer["alpha"] for layer in document["layers"]] == [result.layers[0].alpha, None, None]
    loaded = nv.load(tmp_path / "a.json")
    assert loaded == result
    for ours, theirs in zip(loaded.layers, result.layers, strict=True):
        np.testing.assert_array_equal(ours.eigenvalues, theirs.eigenvalues)


def test_format_version_1_still_opens_whole(tmp_path):
    nv.save(nv.load(SAVED / "version-1.json"), tmp_path / "again.json")
    old, new = (json.loads(p.read_text()) for p in (SAVED / "version-1.json", *tmp_path.iterdir()))
    assert new["source"] == old["source"]
    for before, after in zip(
        [old["summary"], *old["layers"], *old["skipped"]],
        [new["summary"], *new["layers"], *new["skipped"]],
        strict=True,
    ):
        assert before.items() <= after.items()


def test_a_field_with_a_default_may_be_absent_and_others_may_not(result, tmp_path):
    nv.save(result, tmp_path / "a.json")
    document = json.loads((tmp_path / "a.json").read_text())
    del document["layers"][0]["mp_edge"], document["layers"][0]["eigenvalues"]
    (tmp_path / "a.json").write_text(json.dumps(document))
    layer = nv.load(tmp_path / "a.json").layers[0]
    assert (layer.mp_edge, layer.eigenvalues.size, layer.alpha) == (None, 0, result.layers[0].alpha)
    del document["layers"][0]["verdict"]
    (tmp_path / "a.json").write_text(json.dumps(document))
    with pytest.raises(nv.InputError, match="has no 'verdict'"):
        nv.load(tmp_path / "a.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_shells_redirect_it(result, tmp_path, encoding):
    path = tmp_path / "a.json"
    nv.save(result, path)
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert nv.load(path) == result


def test_csv_holds_the_table(result, tmp_path):
    nv.save(result, tmp_path / "a.CSV")
    table = pd.read_csv(tmp_path / "a.CSV")
    expected = result.to_pandas()
    assert list(table.columns) == list(expected.columns)
    numbers = expected.select_dtypes("number")
    pd.testing.assert_frame_equal(table[numbers.columns], numbers, rtol=1e-12)


@given(name=st.text(st.characters() | st.sampled_from('=+-@ \t\r\n",\ud800'), min_size=1))
def test_any_name_survives_json_and_stays_text_in_csv(folder, name):
    result = nv.analyze({name: np.eye(2)})
    nv.save(result, folder / "a.json")
    nv.save(result, folder / "a.csv")
    assert nv.load(folder / "a.json") == result
    with (folder / "a.csv").open(newline="", encoding="utf-8") as file:
        [row] = csv.DictReader(file)
    assert row["shape"] == "2x2"
    assert row["name"].isprintable()
    assert not row["name"].lstrip().startswith(("=", "+", "-", "@"))


@given(data=st.data(), wrong=st.sampled_from([{"": []}, [[]], [None], True, float("nan")]))
def test_a_wrong_value_anywhere_is_named(result, folder, data, wrong):
    nv.save(result, folder / "a.json")
    document = json.loads((folder / "a.json").read_text())
    records = [document["summary"], *document["layers"], *document["skipped"]]
    record = records[data.draw(st.integers(0, len(records) - 1))]
    key = data.draw(st.sampled_from(list(record)))
    record[key] = wrong
    (folder / "a.json").write_text(json.dumps(document))
    with pytest.raises(nv.InputError, match=rf"damaged: result\..*\.{key}"):
        nv.load(folder / "a.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not valid JSON"),
        ("name,alpha\n", "Only results saved as .json"),
        ("[1]", "not a result saved by nnvitals"),
        ('{"format_version": 99}', "version 99.*Upgrade"),
        ('{"format_version": 1}', "has no 'layers'"),
    ],
)
def test_a_file_that_is_not_a_result(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(nv.InputError, match=message):
        nv.load(tmp_path / "a.json")


def test_a_failed_write_keeps_the_old_file(result, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(nv.StorageError, match="No space left"):
        nv.save(result, tmp_path / "a.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_replacing_a_file_keeps_its_permissions(result, tmp_path):
    (tmp_path / "a.json").touch(mode=0o600)
    nv.save(result, tmp_path / "a.json")
    assert (tmp_path / "a.json").stat().st_mode & 0o777 == 0o600
