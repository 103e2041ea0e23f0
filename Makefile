PYTHON ?= python3
OUT ?= bench.json
BIN := .venv/bin
INSTALLED := .venv/.installed
EXTRAS := .venv/.extras

.PHONY: install extras demo lint programs test bench cuda cem-model

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

# Ray, ONNX, MONAI Deploy and MONAI Label.
extras: $(EXTRAS)

$(EXTRAS): $(INSTALLED)
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[deploy,label,onnx,ray]"
	$(BIN)/monai-breast label --install
	touch $@

demo: $(INSTALLED)
	$(BIN)/python -m monai.bundle run --config_file bundles/baa_mil/configs/train.json

lint: $(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pages are tested in Chromium, and DICOM with dciodvfy and dsrdump. Without them, those tests are skipped and say so.
programs: $(INSTALLED)
	-(command -v dciodvfy && command -v dsrdump) || (apt-get update -qq && apt-get install -qq dicom3tools dcmtk)
	-command -v chromium || (apt-get update -qq && apt-get install -qq chromium) || $(BIN)/playwright install chromium

# Small networks use two cores better as two processes than as two threads.
test: lint programs
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

bench: $(INSTALLED)
	$(BIN)/python -m tests.benchmarks "$(OUT)"

# On a machine with a GPU: its tests, then the three trainings against plain PyTorch on that GPU.
cuda: $(EXTRAS)
	$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("There is no CUDA device.")'
	$(BIN)/python -m pytest -m cuda
	$(BIN)/python -m tests.benchmarks "$(OUT)" baa_mil_fold cem_fold cbm_study

# The shipped model and its card, from CDD-CESM: make cem-model DOWNLOAD=folder
cem-model: $(INSTALLED)
	mkdir -p runs
	test -e runs/cdd.csv || $(BIN)/monai-breast cdd-cesm "$(DOWNLOAD)" -o runs/cdd.csv
	$(BIN)/python -m monai.bundle run --config_file "['bundles/cem/configs/train.json','bundles/cem/configs/concepts.json']" \
		--manifest runs/cdd.csv --seed 2027 --covariates age,machine --output_dir runs/cdd
	$(BIN)/monai-breast export runs/cdd --arm cem -o runs/cdd_model
	$(BIN)/python -m tests.benchmarks.cem_card "$(DOWNLOAD)" runs/cdd.csv runs/cdd runs/cdd_model
	rm -rf bundles/cem/model && mv runs/cdd_model bundles/cem/model
