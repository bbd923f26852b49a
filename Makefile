PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
LESSONS := $(sort $(wildcard notebooks/*.ipynb))
# These pin OpenBLAS to slow kernels where they are set, which would flatter us beside NumPy.
FAIR := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
# Without a GPU, this stops with the reason. The tests would only be skipped.
REQUIRE_GPU := $(BIN)/python -W error::UserWarning -c 'import intrinlab as il; il.to_device(0, "cuda")'

.PHONY: lab test test-arm test-windows test-lessons test-gpu lint fuzz notebooks book bench bench-gpu

lab: $(VENV)/.lab  ## Open JupyterLab on a copy of the lessons, in intrinlab-lessons/
	$(FAIR) $(BIN)/intrinlab lab $(LAB_FLAGS)

test: $(VENV)/.dev  ## Run the tests, lessons included
	$(BIN)/pytest -n auto

test-lessons: $(VENV)/.dev  ## Play with the lessons at length: every menu's values, every cell again
	INTRINLAB_REPEAT_CELLS=1 $(BIN)/pytest -n auto tests/lessons

test-gpu: $(VENV)/.dev $(VENV)/.gpu  ## Run the tests that need a CUDA GPU
	$(REQUIRE_GPU)
	$(BIN)/pytest -n auto --maxprocesses 4 -m cuda

test-arm: build/arm/python  ## Run a part of the tests on AArch64 Python, under qemu-user
	$< -m pytest @tests/systems/arm.txt

# Unicorn gets its pages on Windows by faults that it handles, which faulthandler would report.
test-windows: build/windows/python  ## Run a part of the tests on Windows Python, under Wine
	$< -m pytest -p no:faulthandler @tests/systems/windows.txt

lint: $(VENV)/.dev  ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

fuzz: $(VENV)/.dev  ## Try more random programs, and add up all runs so far
	PYTHONPATH=tests $(BIN)/python -m fuzz.long_run $(FUZZ_FLAGS)

book: $(VENV)/.book  ## Build the lessons and the manual into site/
	$(BIN)/sphinx-build -W -b html -c book . site

notebooks: $(VENV)/.lab  ## Run the lessons again, and save their outputs
	$(FAIR) $(BIN)/jupyter nbconvert --to notebook --inplace --execute \
		--ExecutePreprocessor.record_timing=False --ExecutePreprocessor.store_widget_state=False \
		$(LESSONS)

bench: $(VENV)/.bench  ## Compare with NumPy and the vendor libraries
	$(FAIR) $(BIN)/python benchmarks/run.py $(BENCH_FLAGS)
	$(FAIR) $(BIN)/python benchmarks/scaling.py
	$(FAIR) $(BIN)/python benchmarks/overhead.py

bench-gpu: $(VENV)/.gpu  ## Compare with PyTorch, torchvision and Triton on a CUDA GPU
	$(REQUIRE_GPU)
	$(BIN)/python benchmarks/gpu.py $(BENCH_FLAGS)

build/%/python: tests/systems/make-%-python.sh tests/systems/debian.sh
	rm -rf $(@D)
	$< $(@D)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra: it is installed again when pyproject.toml changes.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
