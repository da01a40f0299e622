# Every target builds what it needs in .venv. Only Python 3.11+, make and a C++ compiler are needed,
# and for `example` and `sanitize` the Debian packages libzip-dev and nlohmann-json3-dev.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := CMakeLists.txt $(shell find cpp -type f)
CPP := $(shell find cpp examples -name '*.cpp' -o -name '*.hpp')
WITH_TOOLS := PATH="$(abspath $(BIN)):$$PATH"
SITE = $(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

.PHONY: demo test test-slow test-quick test-deep lint bench docs example libcxx sanitize wheel windows build clean

demo: build
	$(BIN)/kerneldg demo

# One worker's idle threads must sleep, or they spin on the core that the other needs.
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=10 \
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

test: build $(VENV)/.extra-test $(VENV)/.anndata
	$(PYTEST) -m "not slow"

test-slow: build $(VENV)/.extra-test
	$(PYTEST) -m slow

# A file or two for each layer.
QUICK := test_structure test_datasets base/test_native reference/test_reference \
	model/test_serving engine/test_ridge holdout/test_summaries estimators/test_mda \
	files/test_storage_releases tables/test_values study/test_new_site plot/test_plot \
	paper/test_reproduce_authors cli/test_cli_deploy

test-quick: build $(VENV)/.extra-test
	$(PYTEST) $(QUICK:%=tests/%.py) -m "not slow"

# The Hypothesis tests of the core and of the methods, on new examples, at each instruction level.
EXAMPLES ?= 1000
SEED ?= $(shell $(BIN)/python -c 'import random; print(random.getrandbits(32))')
LEVELS = $(shell $(BIN)/python -c \
	'from kerneldg._base import native; print(*native.config()["simd_available"])')

test-deep: build $(VENV)/.extra-test
	@set -e; seed=$(SEED); levels="$(LEVELS)"; test -n "$$levels"; for level in $$levels; do \
		echo "== $$level; to repeat: make test-deep SEED=$$seed EXAMPLES=$(EXAMPLES)"; \
		KERNELDG_SIMD=$$level KERNELDG_EXAMPLES=$(EXAMPLES) $(PYTEST) --quiet -m hypothesis \
			--hypothesis-profile deep --hypothesis-seed $$seed \
			tests/base tests/estimators/test_mda.py tests/estimators/test_methods.py; \
	done

lint: build $(VENV)/.extra-test $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP)

# Unset, these two let OpenBLAS choose its best kernel for the peers.
bench: build
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python bench/speed.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python bench/defaults.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python bench/scale.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python bench/landmarks.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python bench/tables.py

docs: build $(VENV)/.extra-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

# Built without OpenMP, which checks that configuration too.
example: build
	$(WITH_TOOLS) cmake -S . -B build/library -G Ninja -DCMAKE_PREFIX_PATH=$(SITE) \
		-DKERNELDG_OPENMP=OFF -DKERNELDG_WERROR=$(KERNELDG_WERROR)
	$(WITH_TOOLS) cmake --build build/library
	$(WITH_TOOLS) cmake --install build/library --prefix build/installed
	$(WITH_TOOLS) cmake -S examples/cpp -B build/example -G Ninja \
		-DCMAKE_PREFIX_PATH=$(abspath build/installed)
	$(WITH_TOOLS) cmake --build build/example
	$(BIN)/python .ci/check_example.py build/example/predict

# The C++ library under clang and libc++, as on macOS. It needs Debian's clang and libc++-dev.
libcxx: $(VENV)/.tools
	find cpp/src examples -name '*.cpp' | xargs -n 4 -P 2 clang++ -std=c++17 -stdlib=libc++ \
		-fsyntax-only -Icpp/include -Icpp/src -isystem $(SITE)/eigency/eigen -DKERNELDG_LEVEL=baseline \
		$(if $(filter x86_64,$(shell uname -m)),-DKERNELDG_X86_LEVELS)

sanitize: build $(VENV)/.extra-test
	$(WITH_TOOLS) .ci/sanitize

wheel: build $(VENV)/.extra-wheel
	rm -rf dist wheelhouse
	$(BIN)/python -m build
	$(WITH_TOOLS) auditwheel repair dist/*.whl

# The script says what it needs.
windows: $(VENV)/.tools
	$(WITH_TOOLS) .ci/windows

build: $(VENV)/.built

clean:
	rm -rf $(VENV) build dist wheelhouse

# The build tools stay in the environment, so that a rebuild compiles only what changed.
INSTALL := $(WITH_TOOLS) $(BIN)/python -m pip install --quiet \
	--no-build-isolation --config-settings=build-dir=build/editable --editable

$(VENV)/.tools:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "scikit-build-core>=0.11" "pybind11>=2.13" \
		"eigency>=5.0.1,<6" cmake ninja
	touch $@

$(VENV)/.built: $(VENV)/.tools pyproject.toml $(NATIVE)
	$(INSTALL) .
	touch $@

# Its own requirements would hold every test to an older pandas.
$(VENV)/.anndata: $(VENV)/.extra-test-h5ad
	$(BIN)/python -m pip install --quiet --no-deps "anndata==0.12.*"
	touch $@

$(VENV)/.extra-%: pyproject.toml | build
	$(INSTALL) ".[$*]"
	touch $@
