"""How results show in a terminal and a notebook."""

import csv
import os
import pty
import re
import statistics
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from results import HOSTILE, MAKERS, make, noise, weights

import nnvitals as nv
from nnvitals.analysis import tables
from nnvitals.analysis.tables import align, join_sections
from nnvitals.cli import main
from nnvitals.terminal import plain


def width(line):
    return len(line) + len(re.findall("[\u3040-\u9fff]", line))  # kana and kanji take two


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("kind", MAKERS)
def test_every_view_fits_80_columns(kind, full):
    lines = make(kind).text(full=full).split("\n")
    assert max(map(width, lines)) <= 80
    assert all(line.isprintable() for line in lines)


@given(
    st.lists(st.text("ab.\u91cd", min_size=1, max_size=120), min_size=1, max_size=3),
    st.integers(0, 20),
)
def test_a_table_loses_nothing_to_fit(names, columns):
    rows = [[name, *(f"<{row},{i}>" for i in range(columns))] for row, name in enumerate(names)]
    text = join_sections([align(rows, {0})])
    assert max(map(width, text.split("\n"))) <= 80
    assert all(cell in "".join(text.split()) for row in rows for cell in row)


@pytest.mark.parametrize("kind", ["analysis", "comparison", "history"])
def test_a_long_model_is_grouped_by_kind_unless_asked(kind, monkeypatch):
    result = make(kind)
    assert "h.7.mlp.up " in str(result)
    monkeypatch.setattr(tables, "_MANY_LAYERS", 24)
    short, full = (re.findall(r"^\S+", result.text(full=f), re.MULTILINE) for f in (False, True))
    assert "mlp.up" in short
    assert "h.7.mlp.up" not in short
    assert {layer.name for layer in result.layers} < set(full)


def test_a_kind_shows_its_median_and_range(monkeypatch):
    monkeypatch.setattr(tables, "_MANY_LAYERS", 24)
    result = make("analysis")
    alphas = [layer.alpha for layer in result.layers if layer.name.endswith("mlp.up")]
    figures = f"10 +{statistics.median(alphas):.2f} +{min(alphas):.2f} to {max(alphas):.2f}"
    assert re.search(rf"^mlp.up +dense +{figures}", str(result), re.MULTILINE)


def test_full_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_MANY_LAYERS", 24)
    np.savez(file := tmp_path / "m.npz", **weights())
    done = CliRunner().invoke(main, ["analyze", str(file), "--full"])
    assert done.stdout == nv.analyze(file).text(full=True) + "\n"


def printed(command, terminal, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {"TERM": "xterm"}
    reader, writer = pty.openpty() if terminal else os.pipe()
    subprocess.run(command, stdout=writer, env=environment | variables, check=True)
    text = os.read(reader, 1 << 16).decode()
    os.close(reader)
    os.close(writer)
    return text


def test_colour_is_only_for_a_terminal_that_wants_it(tmp_path):
    np.save(file := tmp_path / "w.npy", noise(40, 40))
    command = [sys.executable, "-m", "nnvitals", "analyze", file, "-q"]
    assert re.search(r"\x1b\[\d+mrandom-like", printed(command, terminal=True))
    for text in printed(command, terminal=True, NO_COLOR="1"), printed(command, terminal=False):
        assert "random-like" in text
        assert "\x1b" not in text


def test_names_stay_text_in_the_terminal_and_csv(tmp_path):
    result = make("hostile analysis")
    text = "".join(result.text(full=True).split("layer  ")[1].split())
    assert all("".join(plain(name).split()) in text for name in HOSTILE)
    nv.save(result, file := tmp_path / "a.csv")
    names = {row["name"] for row in csv.DictReader(file.read_text().splitlines())}
    assert {"'" * name.startswith("=") + plain(name) for name in HOSTILE} < names


class Markup(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), set()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, text):
        self.texts.add(text)


@pytest.mark.parametrize("kind", MAKERS)
def test_a_notebook_gets_a_table_and_nothing_that_runs(kind):
    result = make(kind)
    markup = Markup(result._repr_html_())
    assert {plain(layer.name) for layer in result.layers} < markup.texts
    assert not markup.tags & {"script", "img", "style"}
    assert markup.attributes <= {"style", "title", "class"}
