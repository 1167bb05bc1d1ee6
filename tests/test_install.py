"""Installing as users do, into a new environment that has no torch."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def wheel(project):
    run(sys.executable, "-m", "build", cwd=project)
    return next(project.glob("dist/*.whl"))


def git_url(project):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in ["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Test"]:
        run("git", *step, cwd=project)
    return f"git+{project.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_analyses_a_model(package, tmp_path):
    project, scripts = tmp_path / "project", tmp_path / "env" / "bin"
    shutil.copytree(ROOT / "src", project / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, project)
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run(scripts / "pip", "install", "--quiet", "--no-compile", package(project), cwd=tmp_path)
    shutil.rmtree(project)

    model = "sentence-transformers/all-MiniLM-L6-v2"
    result = json.loads(
        run(
            scripts / "nnvitals",
            "analyze",
            model,
            "--json",
            "-o",
            "a.html",
            "-o",
            "a.png",
            cwd=tmp_path,
        )
    )
    assert result["summary"]["layers_fitted"] == 39
    assert "pooler.dense" in (tmp_path / "a.html").read_text()  # the templates were shipped
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    assert (packages / "nnvitals" / "py.typed").exists()
    assert not (packages / "torch").exists()
