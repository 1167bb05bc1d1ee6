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
	.venv/bin/python benchmarks/precision.py
	.venv/bin/python benchmarks/gradient_checkers.py
	.venv/bin/python benchmarks/metric_costs.py
	.venv/bin/python benchmarks/containers.py
	.venv/bin/python benchmarks/refusals.py
	.venv/bin/python benchmarks/compare_cost.py
	.venv/bin/python benchmarks/monitor_budget.py
	.venv/bin/python benchmarks/report.py

study: .venv/installed
	.venv/bin/python benchmarks/study.py
	.venv/bin/python benchmarks/calibration.py
	.venv/bin/python benchmarks/study_interventions.py

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@
