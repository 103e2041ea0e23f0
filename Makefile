PYTHON ?= python3
OUT ?= bench.json
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo lint test bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/python -m monai.bundle run --config_file bundles/baa_mil/configs/train.json

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/python -m pytest

bench: $(INSTALLED)
	$(BIN)/python -m tests.benchmarks "$(OUT)"
