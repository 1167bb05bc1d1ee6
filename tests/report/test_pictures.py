"""What nv.plot draws, checked against mathematics; and the image files of the commands."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import scipy.stats
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from results import CHECKS, HOSTILE, MAKERS, last_column_lost, make, noise, sine
from support import full_scan, heavy_tailed

import nnvitals as nv
from nnvitals.analysis.kinds import place_of, short_labels
from nnvitals.cli import main
from nnvitals.report.files import save_sheet
from nnvitals.report.pictures import gradients, model
from nnvitals.report.sheets import layer_sheet

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def quiet(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("show was called"))
    yield
    plt.close("all")


def line(ax, label):
    [found] = [one for one in ax.lines if one.get_label().startswith(label)]
    return found.get_xydata().T


def slope(x, y):
    return np.polyfit(np.log(x), np.log(y), 1)[0]


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_each_function_returns_the_axes_that_it_was_given():
    result, change, check = make("analysis"), make("comparison"), make("wrong gradient")
    layer, values = result.layers[-1], nv.eigenvalues(noise(30, 30))
    calls = {
        **dict.fromkeys(["magnitudes", "complex_plane", "loglog_fit"], (values,)),
        **dict.fromkeys(["spectrum", "tail", "xmin_scan"], (layer,)),
        **dict.fromkeys(["alpha_by_depth", "block_map"], (result,)),
        **dict.fromkeys(["claimed_vs_measured", "wrong_elements"], (check,)),
        "distances": (change,),
        "history": (make("history"),),
        "step_sizes": (sine, np.cos, noise(3)),
    }
    assert {*calls, "power_laws"} == set(nv.plot.__all__)
    plt.close("all")
    figure, axes = plt.subplots(len(calls) + 2)
    for ax, (name, arguments) in zip(axes, calls.items(), strict=False):
        assert getattr(nv.plot, name)(*arguments, ax=ax) is ax
        assert ax.has_data()
        assert ax.get_xlabel()
    pair = axes[-2:]
    assert nv.plot.power_laws(ax=pair) is pair
    assert plt.get_fignums() == [figure.number]


def test_the_classroom_pictures():
    values = np.array([3 + 4j, 3 - 4j, -1, 2])
    counts, edges, _ = nv.plot.magnitudes(values, bins=5).patches[0].get_data()
    assert (list(counts), list(edges)) == ([0, 1, 1, 0, 2], [0, 1, 2, 3, 4, 5])
    assert nv.plot.complex_plane(values).lines[-1].get_xydata().tolist() == [
        [3, 4],
        [3, -4],
        [-1, 0],
        [2, 0],
    ]

    pareto = (1 - np.arange(100_000) / 100_000) ** -0.5  # the quantiles, for alpha 3
    ax = nv.plot.loglog_fit(pareto)
    regression = scipy.stats.linregress(*np.log(line(ax, "histogram")))
    assert regression.slope == pytest.approx(-3, abs=0.1)
    x, y = line(ax, f"regression line, alpha = {-regression.slope:.2f}")
    assert np.log(y) == pytest.approx(regression.intercept + regression.slope * np.log(x))

    linear, loglog = nv.plot.power_laws()
    assert (linear.get_yscale(), loglog.get_xscale(), loglog.get_yscale()) == (
        "linear",
        "log",
        "log",
    )
    for ax in linear, loglog:
        assert [slope(*one.get_xydata().T) for one in ax.lines] == pytest.approx(
            [-2, -3, -4, -5, -6]
        )


@pytest.mark.parametrize("shape", [(1200, 300), (200, 100, 3, 3)])
@pytest.mark.parametrize("scale", [1e-30, 1])
def test_the_noise_curve_is_the_marchenko_pastur_law(shape, scale):
    [layer] = nv.analyze(scale * noise(*shape)).layers
    ax = nv.plot.spectrum(layer, scale="linear")
    x, y = line(ax, "noise")
    variance = scale**2 / (2 if len(shape) > 2 else 1)
    ends = variance * (shape[0] ** 0.5 + np.array([-1, 1]) * shape[1] ** 0.5) ** 2
    assert x[[0, -1]] / ends == pytest.approx(1, rel=0.02)
    assert scipy.integrate.trapezoid(y, x) == pytest.approx(1, abs=0.01)
    density, edges, _ = ax.patches[0].get_data()
    assert density @ np.diff(edges) == pytest.approx(1)
    between = np.interp((edges[1:] + edges[:-1]) / 2, x, y, left=0, right=0)
    assert np.abs(density - between) @ np.diff(edges) < 0.1


def test_the_fit_the_tail_and_the_scan_agree_with_a_full_scan():
    [layer] = nv.analyze(heavy_tailed(400, 200)).layers
    scan = {xmin: distance for distance, xmin, _ in full_scan(layer.eigenvalues)}
    _, xmin, alpha = min(full_scan(layer.eigenvalues))
    x, distances = nv.plot.xmin_scan(layer).lines[0].get_xydata().T
    assert distances == pytest.approx([scan[value] for value in x])
    assert x[distances.argmin()] == xmin

    tail = layer.eigenvalues[layer.eigenvalues >= xmin]
    x, y = line(nv.plot.spectrum(layer), "fit")
    assert y == pytest.approx(scipy.stats.pareto(alpha - 1, scale=xmin).pdf(x) * tail.size / 200)
    ax = nv.plot.tail(layer)
    x, share = line(ax, "the tail")
    assert share == pytest.approx([(tail >= value).mean() for value in x])
    assert slope(*line(ax, "fit")) == pytest.approx(1 - alpha)


def test_alpha_against_depth_and_over_steps():
    result = make("analysis")
    ax = nv.plot.alpha_by_depth(result)
    expected = [(i, one) for i, one in enumerate(result.layers, 1) if one.alpha]
    assert [one.get_ydata()[0] for one in ax.lines[:2]] == [2, 6]
    points = sorted(point for one in ax.lines[2:] for point in one.get_xydata().tolist())
    assert points == [[i, one.alpha] for i, one in expected]
    bars = sorted(bar.ravel().tolist() for one in ax.collections for bar in one.get_segments())
    assert bars == [[i, one.alpha_low, i, one.alpha_high] for i, one in expected]

    history = make("history")
    [course] = [one for one in history.layers if one.name == "h.2.mlp.up"]
    steps, alphas = line(nv.plot.history(history, layers="h.2.*"), course.name)
    assert list(steps) == [0, 10, 20, 30]
    assert np.isnan(alphas[0])  # it was noise
    assert alphas[-1] == course.readings[-1].alpha


def test_depth_runs_from_embeddings_to_heads():
    names = ["wte", "encoder.2.fc", "encoder.10.fc", "decoder.0.fc", "classifier"]
    result = nv.analyze({name: heavy_tailed(40, 30, seed=i) for i, name in enumerate(names)})
    alphas = {layer.name: layer.alpha for layer in result.layers}
    lines = nv.plot.alpha_by_depth(result).lines[2:]
    points = sorted(point for one in lines for point in one.get_xydata().tolist())
    assert [alpha for _, alpha in points] == [alphas[name] for name in names]


def test_two_layers_on_the_same_axes_both_show():
    small, large = (nv.analyze(scale * heavy_tailed(60, 40)).layers[0] for scale in (1, 100))
    low, high = nv.plot.tail(small, ax=nv.plot.tail(large)).get_xlim()
    assert low < small.xmin < large.xmax < high


@pytest.mark.parametrize(
    ("name", "block", "kind"),
    [
        ("h.11.attn.c_attn", "h.11", "attn.c_attn"),
        ("encoder.block.2.layer.0.SelfAttention.q", "encoder.block.2", "layer.0.SelfAttention.q"),
        ("encoder.stages.1.layers.2.layer.0.conv", "encoder.stages.1.layers.2", "layer.0.conv"),
        ("layer3.5.conv2", "layer3.5", "conv2"),
        ("layer1.0.conv1:0,2", "layer1.0", "conv1:*"),
        ("blk.3.ffn_up_exps:17", "blk.3", "ffn_up_exps:*"),
        ("params/layers_4/Dense_0/kernel", "params/layers_4", "Dense_0/kernel"),
        ("fc2", "fc2", "fc*"),
        ("wte", "", "wte"),
    ],
)
def test_blocks_and_kinds(name, block, kind):
    assert place_of(name) == (block, kind)


@given(st.lists(st.text("ab01./_:", max_size=12), unique=True))
def test_any_names_have_a_place_and_labels_that_differ(names):
    assert all(name.startswith(place_of(name).block) for name in names)
    assert len(set(short_labels(names))) == len(names)


def test_each_cell_of_the_map_is_its_layer():
    layers = make("analysis").layers
    grid = model.block_map(layers)
    assert len(grid.cells) == 30
    for cell in grid.cells:
        layer = layers[cell.layer]
        assert layer.name == f"h.{grid.columns[cell.column]}.{grid.rows[cell.row]}"
        assert float(cell.text) == pytest.approx(layer.alpha, abs=0.05)


def test_the_pictures_of_a_wrong_gradient():
    x, check = noise(6, 5), make("wrong gradient")
    ax = nv.plot.claimed_vs_measured(check)
    claimed, measured = line(ax, "wrong")
    assert (list(claimed), measured) == ([0] * 6, pytest.approx(np.cos(x[:, -1])))
    assert line(ax, "agrees")[1] == pytest.approx(np.cos(x[:, :-1]).ravel())
    cells = gradients.wrong_elements(check["x"]).cells
    assert [cell[:2] for cell in cells if cell.tone == "red"] == [(row, 4) for row in range(6)]

    ax = nv.plot.step_sizes(sine, np.cos, x)
    for label, order in ("forward", 1), ("central", 2):
        steps, errors = line(ax, label)
        middle = (steps > 5e-4) & (steps < 5e-2)
        assert slope(steps[middle], errors[middle]) == pytest.approx(order, abs=0.05)
    assert errors.min() < 1e-9 < errors[0]
    assert line(nv.plot.step_sizes(sine, last_column_lost, x), "central")[1].min() > 0.01


def test_a_large_input_keeps_few_samples_and_its_one_wrong_entry():
    def grad(x):
        return np.cos(x) + (np.arange(x.size) == 1501)

    check = nv.verify_gradient(sine, grad, noise(2500), exhaustive=True, progress=False)
    assert len(check["x"].samples) <= 1024 < check["x"].entries_read == 2500
    assert line(nv.plot.claimed_vs_measured(check), "wrong").shape == (2, 1)
    probed = gradients.wrong_elements(make("large gradient")["x"])
    assert "of 6,000 entries were read on their own" in probed.note


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nv.plot.magnitudes(np.eye(3)), "nv.eigenvalues"),
        (lambda: nv.plot.magnitudes([]), "flat list"),
        (lambda: nv.plot.magnitudes([1], bins=0), "at least 1"),
        (lambda: nv.plot.complex_plane([np.nan]), "finite"),
        (lambda: nv.plot.loglog_fit([1, 1]), "two different"),
        (lambda: nv.plot.power_laws([]), "at least one"),
        (lambda: nv.plot.power_laws(ax=plt.gca()), "two axes"),
        (lambda: nv.plot.spectrum(make("analysis")), "layers"),
        (lambda: nv.plot.spectrum(make("one layer"), scale="lin"), "'linear'"),
        (lambda: nv.plot.tail(make("one layer"), ax=plt.figure()), "Axes"),
        (lambda: nv.plot.history(make("history"), layers="x*"), "no layer matches"),
        (lambda: nv.plot.wrong_elements(1e-3), "verify_gradient"),
        (lambda: nv.plot.step_sizes(sine, lambda x: x[1:], [1, 2]), "shape"),
        (lambda: nv.save(make("wrong gradient"), "check.csv"), ".svg or .pdf"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(nv.InputError, match=message):
        call()


@pytest.mark.parametrize("kind", [*MAKERS, *CHECKS])
def test_every_result_has_a_picture(kind):
    nv.save(make(kind), "picture.svg")
    assert len(ElementTree.parse("picture.svg").findall(".//{*}use")) > 10  # glyphs


@pytest.mark.parametrize("name", ["h.0.zero", "h.0.eye", "h.0.tiny"])
def test_a_degenerate_layer_has_a_picture(name):
    save_sheet(layer_sheet(make("degenerate layers"), name), "layer.svg")
    assert name in Path("layer.svg").read_text()


def test_names_are_no_formulas():
    ax = nv.plot.block_map(make("hostile analysis"))
    with matplotlib.rc_context({"svg.fonttype": "none"}), pytest.warns(match="Glyph"):
        ax.figure.savefig("map.svg")
    assert HOSTILE[8] in ElementTree.parse("map.svg").getroot().itertext()


def test_the_report_command():
    nv.save(make("history"), "run.json")
    for _ in range(2):
        assert run("report", "run.json").stdout == "run.html\n"
    nv.save(make("history"), "direct.html")
    assert Path("run.html").read_bytes() == Path("direct.html").read_bytes()
    run("report", "run.json", "--layer", "h.0.mlp.up", "-o", "a.png", "-o", "a.PDF")
    assert [Path(name).read_bytes()[1:4] for name in ("a.png", "a.PDF")] == [b"PNG", b"PDF"]

    Path("run.html").write_text("mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for arguments, message in [
        ([], "is not a report"),
        (["-o", "run.json"], "the result itself"),
        (["-o", "b.html", "-o", "b.gif"], ".png, .svg"),
        (["--layer", "h.0.mlp.up"], "-o layer.png"),
        (["--layer", "h.0.mlp.up", "-o", "b.html"], ".svg or .pdf"),
        (["--layer", "mlp", "-o", "b.png"], "Choose from: h.0.mlp.up"),
    ]:
        done = run("report", "run.json", *arguments)
        assert (done.exit_code, message in done.stderr) == (2, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_other_commands_save_their_pictures():
    np.save("x.npy", noise(20, 20))
    Path("m.py").write_text("def f(x): return (x**2).sum()\ndef g(x): return x\n")
    check = run("gradcheck", "m.py:f", "m.py:g", "--at", "x.npy", "-o", "g.svg", "-o", "g.html")
    assert (check.exit_code, "Fail: scale" in Path("g.html").read_text()) == (1, True)
    run("matrix", "x.npy", "-o", "m.svg")
    run("power-laws", "2.5", "-o", "p.svg")
    for file, titles in {
        "g.svg": ["Claimed against measured", "Wrong elements of x", "Error against step size"],
        "m.svg": ["Eigenvalue magnitudes", "complex plane", "regression line"],
        "p.svg": ["linear axes", "log-log axes", "alpha = 2.5"],
    }.items():
        assert all(title in Path(file).read_text() for title in titles)


def test_only_pictures_load_matplotlib():
    script = """
import sys, numpy as np, nnvitals as nv, nnvitals.cli
result = nv.analyze(np.eye(9))
print(result, "jinja2" in sys.modules, file=open("printed", "w"))
nv.save(result, "a.html")
assert "matplotlib" not in sys.modules
nv.save(result, "a.png")
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("printed").read_text().endswith("False\n")
