PYTHON ?= python3
OUT ?= bench.json
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo lint browser test bench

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

# The lesion's page is tested in Chromium. Where it cannot be installed, those tests are skipped and say so.
browser: $(INSTALLED)
	-command -v chromium || (apt-get update -qq && apt-get install -qq chromium) || $(BIN)/playwright install chromium

# Small networks use two cores better as two processes than as two threads.
test: lint browser
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

bench: $(INSTALLED)
	$(BIN)/python -m tests.benchmarks "$(OUT)"
