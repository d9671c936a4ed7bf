# Each target makes .venv and installs what it needs. See docs/building.md.
PYTHON ?= python3
VENV ?= .venv
RUN := $(VENV)/bin/python

.PHONY: build demo test test-peers gpu-check package-check cross-check accuracy bench
.PHONY: stress sanitize lint format clean

$(RUN):
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(RUN)
	$(RUN) -m pip install --quiet "setuptools>=77" numpy
	$(RUN) -m pip install --quiet --no-build-isolation --editable ".[$*]"
	touch $@

REBUILD = $(RUN) setup.py --quiet build_ext --inplace

build: $(VENV)/has-demo
	$(REBUILD)

demo: build
	$(RUN) docs/examples/logistic_regression.py
	$(RUN) docs/examples/digits_network.py

test: $(VENV)/has-test
	$(REBUILD)
	$(RUN) -m pytest --numprocesses=2 --dist=loadfile $(PYTEST_ARGS)

# The same, with the libraries that the tests compare against.
test-peers: $(VENV)/has-peers
	REQUIRE_PEERS=1 $(MAKE) test

accuracy: $(VENV)/has-test $(VENV)/has-peers
	$(REBUILD)
	$(RUN) -m tools.accuracy $(ACCURACY_ARGS)

bench: $(VENV)/has-bench
	$(REBUILD)
	$(RUN) -m benchmarks $(BENCH_ARGS)

package-check: $(VENV)/has-package
	$(RUN) -m tools.check_package $(PACKAGE_CHECK_ARGS)

cross-check: $(VENV)/has-package
	$(RUN) -m tools.check_cross $(CROSS_CHECK_ARGS)

# The one target without a venv: it uses the packages that $(PYTHON) already has.
gpu-check:
	$(PYTHON) -m tools.gpu_check $(GPU_CHECK_ARGS)

C_FILES = $(shell find csrc tests benchmarks -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')

lint: $(VENV)/has-dev
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/clang-format --dry-run --Werror $(C_FILES)
	$(RUN) -m tools.tidy

format: $(VENV)/has-dev
	$(VENV)/bin/ruff check --fix --quiet --exit-zero
	$(VENV)/bin/ruff format
	$(VENV)/bin/clang-format -i $(C_FILES)

clean:
	rm -rf build dist *.egg-info pylossops/*.so

# The stress and property tests at full size, and then the sanitizers. See docs/testing.md.
stress: $(VENV)/has-test
	$(REBUILD)
	STRESS=1 STRESS_CASES=$${STRESS_CASES:-100000} $(RUN) -m pytest tests/stress tests/test_properties.py
	$(MAKE) sanitize

sanitize: $(VENV)/has-test
	$(RUN) -m tools.sanitize $(SANITIZE_ARGS)
