# Each target makes .venv and installs what it needs. See docs/contributing/building.md.
PYTHON ?= python3
VENV ?= .venv
RUN := $(VENV)/bin/python

.PHONY: build demo test test-peers gpu-check package-check cross-check accuracy bench
.PHONY: fault-check gpu-budget
.PHONY: stress sanitize lint format clean gpu-rehearsal cuda12-check oldest-check oldest-torch-check

# Kernels that cannot run here would take most of a build's time.
demo: export PYLOSSOPS_NATIVE ?= best
test test-peers stress sanitize accuracy bench: export PYLOSSOPS_NATIVE ?= 1
oldest-check oldest-torch-check fault-check gpu-budget gpu-check gpu-rehearsal: export PYLOSSOPS_NATIVE ?= 1
ifeq ($(shell nvidia-smi -L 2>/dev/null | grep '^GPU '),)
demo test test-peers stress sanitize accuracy bench lint format: export PYLOSSOPS_CUDA ?= 0
oldest-check oldest-torch-check fault-check gpu-budget cuda12-check package-check cross-check: export PYLOSSOPS_CUDA ?= 0
endif

# pip compiles no module here, so Python must be free to cache those that are used.
unexport PYTHONDONTWRITEBYTECODE

$(RUN):
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(RUN)
	$(RUN) -m pip install --quiet --no-compile "setuptools>=77" numpy
	$(RUN) -m pip install --quiet --no-compile --no-build-isolation --editable ".[$*]"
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

# It compiles the kernels for an H100 itself, and needs no GPU.
gpu-budget: $(VENV)/has-gpu-budget
	$(REBUILD)
	$(RUN) -m tools.gpu_budget $(GPU_BUDGET_ARGS)

# The one target without a venv: it uses the packages that $(PYTHON) already has.
gpu-check:
	$(PYTHON) -m tools.gpu_check $(GPU_CHECK_ARGS)

# Its steps without a GPU, and with no package but those that it names.
gpu-rehearsal: build/bare/ready
	build/bare/bin/python -m tools.gpu_check --rehearse $(GPU_CHECK_ARGS)

build/bare/ready: tools/gpu_check/requirements.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --requirement $< torch==2.13.0
	touch $@

# The extension is built against the newest NumPy, as a wheel is, and runs beside the oldest.
oldest-check: $(VENV)/has-demo build/oldest/ready
	$(REBUILD)
	build/oldest/bin/python -m tools.quick_tests $(OLDEST_CHECK_ARGS)

OLDEST_NUMPY = $(shell sed -n 's/^dependencies = .*"numpy>=\([0-9.]*\)".*/numpy==\1/p' pyproject.toml)

build/oldest/ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile $(OLDEST_NUMPY) pytest mpmath ml_dtypes setuptools
	touch $@

# On Linux, PyPI's PyTorch brings gigabytes of CUDA libraries, so CI leaves this out.
oldest-torch-check: $(VENV)/has-demo build/oldest-torch/ready
	$(REBUILD)
	build/oldest-torch/bin/python -c "import torch; print('PyTorch', torch.__version__)"
	build/oldest-torch/bin/python -m pytest $(PYTEST_ARGS) \
		tests/torch tests/interop tests/distributed/test_processes.py

OLDEST_TORCH = $(shell sed -n 's/^torch = .*"torch>=\([0-9.]*\)".*/torch==\1.*/p' pyproject.toml)

build/oldest-torch/ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile $(OLDEST_TORCH_PIP_ARGS) "$(OLDEST_TORCH)"
	$(@D)/bin/python -m pip install --quiet --no-compile numpy pytest mpmath ml_dtypes setuptools
	touch $@

# PyPI's CUDA 12 packages have no nvcc, so this one is conda-forge's.
CONDA ?= micromamba
CUDA12 ?= 12.0
TOOLKIT = build/cuda-$(CUDA12)

cuda12-check: $(VENV)/has-demo $(TOOLKIT)/bin/nvcc
	CUDA_HOME=$(TOOLKIT) PYLOSSOPS_CUDA=1 $(RUN) -m tools.check_cuda_build $(TOOLKIT)-objects

$(TOOLKIT)/bin/nvcc:
	$(CONDA) create --yes --quiet --prefix $(abspath $(TOOLKIT)) --override-channels \
		--channel conda-forge cuda-version=$(CUDA12) cuda-nvcc-impl cuda-cudart-static

C_FILES = $(shell find csrc tests tools benchmarks -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')

lint: $(VENV)/has-dev
	$(RUN) -m tools.write_stubs .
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
	rm -rf build dist *.egg-info pylossops/*.so pylossops/__init__.pyi pylossops/*/__init__.pyi

# The stress and property tests at full size, every combination of parameters, and the sanitizers.
# See docs/contributing/testing.md.
stress: $(VENV)/has-test
	$(REBUILD)
	STRESS=1 STRESS_CASES=$${STRESS_CASES:-100000} $(RUN) -m pytest tests/stress tests/properties
	STRESS=1 $(MAKE) test PYTEST_ARGS="--ignore=tests/stress --ignore=tests/properties"
	$(MAKE) sanitize

fault-check: $(VENV)/has-test
	$(RUN) -m tools.plant_faults $(FAULT_CHECK_ARGS)

sanitize: $(VENV)/has-test
	$(RUN) -m tools.sanitize $(SANITIZE_ARGS)
