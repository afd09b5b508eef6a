# Each target does its own set-up, in .venv. ARGS passes options to pytest or to the benchmark.
# TORCH names another PyTorch release, such as 2.16 or 2.12.1, which gets an environment of its own.
DEFAULT_TORCH := 2.14.1
export TORCH ?= $(DEFAULT_TORCH)
PYTHON ?= python3
VENV ?= .venv$(addprefix -,$(filter-out $(DEFAULT_TORCH),$(TORCH)))
BIN := $(VENV)/bin
JOBS := $(shell getconf _NPROCESSORS_ONLN)
export CMAKE_ARGS += -DTORCH_OPS_WERROR=$(if $(CI),ON,OFF)

CXX_FILES := $(shell find csrc tests examples -name '*.cpp' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')
BUILD_TREE = build/torch-$(shell $(BIN)/python -c "import importlib.metadata as m; print(m.version('torch'))")

.PHONY: build demo test test-tensorflow test-huge test-install bench lint format sanitize clean

build: $(VENV)/dev.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: build
	$(BIN)/python examples/demo.py

test: build
	$(BIN)/python -m pytest $(ARGS)

test-tensorflow: build $(VENV)/tensorflow.installed
	$(BIN)/python -m pytest tests/peer_tensorflow $(ARGS)

# Needs about 12 GB of memory.
test-huge: build
	$(BIN)/python -m pytest tests/huge_tensors.py $(ARGS)

# Compiles three times, in new environments.
test-install: build
	$(BIN)/python -m pytest tests/installation.py $(ARGS)

bench: build $(VENV)/tensorflow.installed
	$(BIN)/python -m benchmarks $(ARGS)

CASES ?= 20000
sanitize: build
	$(BIN)/cmake --build $(BUILD_TREE) --target sanitized_kernels --parallel $(JOBS)
	$(BUILD_TREE)/tests/sanitize/sanitized_kernels $(CASES)

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --package torch_ops
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/python tests/clang_tidy.py $(BUILD_TREE)

format: $(VENV)/dev.installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_FILES)

clean:
	rm -rf build torch_ops/lib torch_ops/share torch_ops/_build.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The .pth file makes this checkout importable from anywhere, as an editable install would.
$(VENV)/%.installed: requirements/%.txt | $(BIN)/python
	$(BIN)/python -m pip install "torch==$(TORCH).*" --requirement $<
	echo "$(CURDIR)" > "$$($(BIN)/python -c "import site; print(site.getsitepackages()[0])")/torch_ops.pth"
	touch $@

-include tests/cuda/targets.mk
