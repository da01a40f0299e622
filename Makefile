# Every target builds what it needs in .venv. Only Python 3.11+, make and a C++ compiler are needed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := CMakeLists.txt $(shell find cpp -type f)
CPP := $(shell find cpp -name '*.cpp' -o -name '*.hpp')

.PHONY: demo test lint bench build clean

demo: build
	$(BIN)/kerneldg demo

test: build $(VENV)/.extra-test
	$(BIN)/python -m pytest

lint: build $(VENV)/.extra-test $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP)

# Unset, these two let OpenBLAS choose its best kernel for the peers.
bench: build $(VENV)/.extra-test
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python bench/speed.py

build: $(VENV)/.built

clean:
	rm -rf $(VENV) build dist

# The build tools stay in the environment, so that a rebuild compiles only what changed.
INSTALL := PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m pip install --quiet \
	--no-build-isolation --config-settings=build-dir=build/editable --editable

$(VENV)/.tools:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "scikit-build-core>=0.11" "pybind11>=2.13" \
		"eigency>=5.0.1,<6" cmake ninja
	touch $@

$(VENV)/.built: $(VENV)/.tools pyproject.toml $(NATIVE)
	$(INSTALL) .
	touch $@

$(VENV)/.extra-%: pyproject.toml | build
	$(INSTALL) ".[$*]"
	touch $@
