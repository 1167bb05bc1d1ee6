PYTHON ?= python3

.PHONY: demo test benchmark study

demo: .venv-demo/installed
	.venv-demo/bin/nnvitals demo

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/pytest

benchmark: .venv/installed
	.venv/bin/python benchmarks/versus_weightwatcher.py
	.venv/bin/python benchmarks/metric_costs.py

study: .venv/installed
	.venv/bin/python benchmarks/study.py
	.venv/bin/python benchmarks/calibration.py

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@
