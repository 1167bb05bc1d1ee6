"""What could not be measured must not look like good news, nor a damaged file like a bug."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from results import MAKERS, history_from, make, noise, sine, weights

import nnvitals as nv
from nnvitals.cli import main
from nnvitals.gradients.steps import errors_by_step
from nnvitals.report.html.comparison import comparison_page
from nnvitals.report.html.history import history_page
from nnvitals.report.pictures import gradients
from nnvitals.report.pictures.history import HistoryPictures
from nnvitals.report.sheets import layer_sheet


def broken(model, part=""):
    return {name: w * np.nan if part in name else w for name, w in model.items()}


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("one layer", ["rf"], 0),
        ("one layer", ["xmin"], -1),
        ("one layer", ["mp_variance"], -1),
        ("one layer", ["alpha_low"], None),
        ("one layer", ["eigenvalues"], [-2, -1]),
        ("one layer", ["eigenvalues"], [3, 2, 1]),
        ("comparison", ["after", "N"], 0),
        ("one step", ["readings"], []),
        ("one step", ["readings", 0, "num_evals"], 0),
        ("one step", ["readings", 0, "spectrum"], [1] * 99),
    ],
)
def test_an_impossible_value_is_named(tmp_path, kind, path, value):
    nv.save(make(kind), file := tmp_path / "a.json")
    document = json.loads(file.read_text())
    record = document["layers"][0]
    for key in path[:-1]:
        record = record[key]
    record[path[-1]] = value
    file.write_text(json.dumps(document))
    done = CliRunner().invoke(main, ["report", str(file)])
    assert done.exit_code == 2
    assert f"has an impossible {path[-1]!r}" in done.stderr


@pytest.mark.parametrize("kind", MAKERS)
def test_whatever_was_measured_loads(tmp_path, kind):
    nv.save(make(kind), tmp_path / "a.json")
    assert nv.load(tmp_path / "a.json") == make(kind)


def test_a_result_with_its_layers_taken_out(tmp_path):
    nv.save(replace(make("no alphas"), layers=()), file := tmp_path / "a.html")
    assert "No tensor could be analysed" in file.read_text()


def test_long_names_keep_the_overlap():
    before, after = ({"long." * 15 + "w": noise(30, 20, seed=seed)} for seed in (0, 1))
    result = nv.compare(before, after)
    assert f"{result.layers[0].overlap:.4f}" in str(result)


def test_layers_that_became_nan_are_not_called_unchanged():
    model = weights(2)
    page = comparison_page(nv.compare(model, broken(model)))
    assert page.finding.startswith("All 6 paired layers could not be compared (non-finite")
    result = nv.compare(model, broken(model, "mlp"))
    page = comparison_page(result)
    assert page.finding.startswith("2 of 6 paired layers could not be compared")
    assert [page.rows[row].name for row, _ in page.looks[0].rows] == ["h.0.mlp.up", "h.1.mlp.up"]
    assert page.figures[0].picture.note == "Left out: 2 without a distance."
    assert "6 layers paired; 4 unchanged, 2 not measured" in str(result)


def test_a_run_that_diverged_says_so():
    model = weights(1) | {"always zero": np.zeros((9, 9))}
    history = history_from([model, model, broken(model, "h.")], [0, 10, 20])
    page = history_page(history)
    assert page.finding.startswith("3 of 4 layers could no longer be measured at step 20 (non-fin")
    assert "random weights" not in page.finding
    assert [text for _, text in page.looks[0].rows] == ["after step 10"] * 3
    assert "No longer measurable:\n  non-finite" in str(history)


def test_a_lone_reading_is_drawn_with_its_interval():
    history = make("one step")
    pictures, readings = HistoryPictures(history), [one.readings[0] for one in history.layers]
    points = [mark for mark in pictures.alphas().marks if mark.kind == "points" and mark.layers]
    assert [mark.y[0] for mark in points] == [one.alpha for one in readings]
    [bar] = [m for m in pictures.course(history.layers[0])[0].marks if m.kind == "whiskers"]
    assert (bar.y[0], bar.upper[0]) == (readings[0].alpha_low, readings[0].alpha_high)
    with pytest.raises(nv.InputTypeError, match="names or globs"):
        nv.plot.history(history, layers=3)


def test_an_inconclusive_check_does_not_look_like_a_pass():
    x = noise(6).astype(np.float32)
    check = nv.verify_gradient(lambda x: np.float32(1e7) + sine(x), lambda x: 1.1 * np.cos(x), x)
    assert check.verdict == "inconclusive"
    labels = {mark.label for mark in gradients.claimed_vs_measured(check.arguments).marks}
    assert labels & {"agrees", "inconclusive"} == {"inconclusive"}
    grid = gradients.wrong_elements(check["x"])
    assert {grid.legend[cell.tone] for cell in grid.cells} == {"inconclusive"}


def test_a_map_of_a_few_entries_says_that_more_are_wrong():
    assert "NaN or infinite in 70" in gradients.wrong_elements(make("NaN gradient")["x"]).note
    assert not gradients.wrong_elements(make("wrong gradient")["x"]).note


def test_step_sizes_of_a_nan_gradient():
    chart = gradients.step_sizes(errors_by_step(sine, lambda x: x * np.nan, noise(3)))
    assert not chart.marks
    assert "NaN" in chart.note


def test_choosing_a_layer_where_there_is_none():
    with pytest.raises(nv.InputError, match="has no layer to draw"):
        layer_sheet(make("no layers"), "h.0")
