PYTHON ?= python3
OLDEST_PYTHON ?= python3.11
VENV ?= .venv
BIN := $(VENV)/bin
CUML ?= 26.10

.PHONY: demo test docs test-docs test-install test-cuml lint bench

# One stamp for each set of extras, so that the demo does not wait for the test tools.
$(VENV)/.with-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter-out none,$*),[$*])"
	touch $@

# Where there is an NVIDIA driver, the demo installs the CuPy that goes with it.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA.* Version: *\(1[23]\).*/cuda\1/p')

demo: $(VENV)/.with-$(or $(CUDA),none)
	$(BIN)/gpu-ensembles demo

# The two processes fill two cores, so the threads of BLAS would only get in each other's way.
test: $(VENV)/.with-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadgroup

# Writes docs/api.md from the docstrings.
docs: $(VENV)/.with-none
	$(BIN)/python scripts/api_reference.py

# Runs the notebooks at a small size and the manual's examples, and checks links and docs/api.md.
test-docs: $(VENV)/.with-dev
	$(BIN)/python -m pytest -q -n 2 tests/docs

# Follows the README in fresh venvs, from a clone, a wheel and a git URL. One has the oldest supported
# dependencies, which need Python 3.11, and the others have the newest. Two also run some tests.
test-install:
	$(PYTHON) scripts/check_install.py --only clone --oldest --python $(OLDEST_PYTHON) --tests
	$(PYTHON) scripts/check_install.py --only wheel --tests
	$(PYTHON) scripts/check_install.py --only git

# Real cuML, about 4 GB, in a venv of its own. Its Numba may differ, hence the separate cache.
test-cuml:
	$(PYTHON) -m venv .venv-cuml
	.venv-cuml/bin/pip install -e ".[cuml13,test]" "cuml-cu13==$(CUML).*"
	NUMBA_CACHE_DIR=.venv-cuml/numba .venv-cuml/bin/pytest tests/real_cuml

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks forest
