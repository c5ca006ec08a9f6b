PYTHON ?= python3
DATA ?= data
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/hushrec demo --http

test: .venv/installed
	$(BIN)/pytest -q -n auto --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python benchmarks/run.py --data $(DATA) $(SUITES)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
