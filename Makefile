PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

# One stamp for each set of extras, so that the demo does not wait for the test tools.
$(VENV)/.with-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter-out none,$*),[$*])"
	touch $@

# Where there is an NVIDIA driver, the demo installs the CuPy that goes with it.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA.* Version: *\(1[23]\).*/cuda\1/p')

demo: $(VENV)/.with-$(or $(CUDA),none)
	$(BIN)/gpu-ensembles demo

test: $(VENV)/.with-dev
	$(BIN)/python -m pytest -q -n 2

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.with-bench
	$(BIN)/python benchmarks/forest.py
