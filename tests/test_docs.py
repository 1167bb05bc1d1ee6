"""The examples in the README, the docs and the docstrings."""

import doctest
import importlib
import pkgutil
import re
import shlex
from dataclasses import fields
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import heavy_tailed, write_shards

import nnvitals as nv
from nnvitals.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|pycon|sh|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_session(text):
    """Run each nnvitals command, and compare what it prints with the lines that follow it."""
    for command, expected in re.findall(r"^(?:\$ )?nnvitals (.*)\n((?:[^$].*\n|\n)*)", text, re.M):
        done = CliRunner().invoke(main, shlex.split(command, comments=True))
        assert done.exit_code == expected.startswith("fail"), done.output
        assert doctest.OutputChecker().check_output(
            expected or "...", done.stdout, doctest.ELLIPSIS
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seed in {"checkpoint": 0, "base": 2}.items():
        (folder := tmp_path / "path/to" / name).mkdir(parents=True)
        weights = {f"h.{i}.attn.proj.weight": heavy_tailed(32, 32, seed=seed + i) for i in range(2)}
        write_shards(folder, {"model.safetensors": weights}, index=None)

    text, namespace = page.read_text(), {"__name__": "__main__"}
    for language, code in BLOCK.findall(text):
        if language == "python":
            if named := re.match(r"# (\w+\.py)\n", code):
                Path(named[1]).write_text(code)
            exec(code, namespace)
        elif language == "pycon":
            example = doctest.DocTestParser().get_doctest(code, namespace, page.name, None, 0)
            assert not doctest.DocTestRunner().run(example, clear_globs=False).failed
            namespace = example.globs
        else:
            for session in [code] if language == "console" else code.splitlines(keepends=True):
                run_session(session)
    for link in re.findall(r"\]\((?!https:)([^)#]+)", text):
        assert (page.parent / link).exists()


def test_docstrings():
    modules = [m.name for m in pkgutil.walk_packages(nv.__path__, "nnvitals.")]
    modules.remove("nnvitals.__main__")
    results = [doctest.testmod(importlib.import_module(name)) for name in modules]
    assert sum(result.attempted for result in results) > 0
    assert not any(result.failed for result in results)


def test_every_field_of_a_layer_is_documented():
    text = (ROOT / "docs/metrics.md").read_text()
    assert not [field.name for field in fields(nv.Layer) if f"`{field.name}`" not in text]
