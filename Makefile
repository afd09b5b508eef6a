# Each target does its own set-up, in .venv. ARGS passes options to pytest or to the benchmark.
# TORCH names another PyTorch release, such as 2.16 or 2.12.1, which gets an environment of its own.
DEFAULT_TORCH := 2.14.1
export TORCH ?= $(DEFAULT_TORCH)
PYTHON ?= python3
VENV ?= .venv$(addprefix -,$(filter-out $(DEFAULT_TORCH),$(TORCH)))
BIN := $(VENV)/bin
JOBS := $(shell getconf _NPROCESSORS_ONLN)
export CMAKE_ARGS += -DTORCH_OPS_WERROR=$(if $(CI),ON,OFF)

CXX_FILES := $(shell find csrc tests tools examples -name '*.cpp' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')
BUILD_TREE := build/cmake
COMPILE = $(BIN)/cmake --build $(BUILD_TREE) --parallel $(JOBS) --target

.PHONY: build demo test test-extended test-programs test-tensorflow test-huge test-arm bench leave-one-out
.PHONY: test-torch-scatter bench-torch-scatter sanitize arm-programs lint format clean

# By this, `make gpu-check` on another machine knows what the libraries were built from.
SOURCES_DIGEST = find CMakeLists.txt cmake/*.cmake csrc -type f | LC_ALL=C sort | xargs cat | sha256sum
BUILT_DIGEST := torch_ops/lib/sources.sha256

# egg_info lets PyTorch find the entry point of the torch.compile backend.
build: $(VENV)/build.installed
	$(BIN)/python setup.py --quiet build_ext --inplace egg_info
	@$(SOURCES_DIGEST) > $(BUILT_DIGEST)

# It builds only the kernels that it runs, and the other targets reuse those.
demo: export TORCH_OPS_CPU ?= native
demo: export TORCH_OPS_CUDA ?= OFF
demo: $(VENV)/demo.installed build
	$(BIN)/python examples/demo.py

test-programs: build $(VENV)/test.installed
	$(COMPILE) test_programs
	$(BIN)/python -m tests.support.programs

# A process for each core. Each still has several threads, which must not spin while they wait.
test: MARKED = not extended
test-extended: MARKED = extended
test test-extended: test-programs
	OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive SYMPY_CACHE_SIZE=none \
	  $(BIN)/python -m pytest --numprocesses=$(JOBS) --dist=loadgroup -m "$(MARKED)" $(ARGS)

test-tensorflow: build $(VENV)/test.installed $(VENV)/tensorflow.installed
	$(BIN)/python -m pytest tests/integrations/tensorflow $(ARGS)

# Needs about 12 GB of memory.
test-huge: build $(VENV)/test.installed
	$(BIN)/python -m pytest tests/operators/huge_tensors.py $(ARGS)

bench: build $(VENV)/test.installed $(VENV)/tensorflow.installed $(VENV)/peers.installed
	$(BIN)/python -m benchmarks $(ARGS)

# The real torch_scatter, built from its source into a folder that only these two targets see.
PEER := build/torch_scatter-for-$(TORCH)
$(PEER)/torch_scatter: | $(VENV)/build.installed
	FORCE_ONLY_CPU=1 MAX_JOBS=$(JOBS) PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m pip install --target $(PEER) \
	  --no-deps --no-build-isolation --no-binary torch_scatter torch_scatter==2.1.2

test-torch-scatter: build $(VENV)/test.installed | $(PEER)/torch_scatter
	PYTHONPATH=$(PEER) $(BIN)/python -m tests.torch_scatter_api.answers $(ARGS)

bench-torch-scatter: build $(VENV)/test.installed | $(PEER)/torch_scatter
	PYTHONPATH=$(PEER) OMP_PROC_BIND=true $(BIN)/python -m benchmarks --suite torch-scatter --peers $(ARGS)

# A processor with AVX-512 gives a table for each. Any other gives the same one twice.
leave-one-out: build $(VENV)/test.installed
	OMP_PROC_BIND=true $(BIN)/python -m benchmarks.leave_one_out $(ARGS)
	OMP_PROC_BIND=true ATEN_CPU_CAPABILITY=avx2 $(BIN)/python -m benchmarks.leave_one_out $(ARGS)

# The next two have build trees of their own, so they can run beside any other target.
CONFIGURE_STANDALONE = PATH="$(abspath $(BIN)):$$PATH" cmake -G Ninja -S tests/kernels/standalone $(CMAKE_ARGS)

CASES ?= 20000
SANITIZED_TREE := build/sanitized
sanitize: $(VENV)/build.installed
	$(CONFIGURE_STANDALONE) -B $(SANITIZED_TREE)
	$(BIN)/cmake --build $(SANITIZED_TREE) --parallel $(JOBS)
	$(SANITIZED_TREE)/sanitize $(CASES)

# Needs Debian's g++-aarch64-linux-gnu. To run them takes its qemu-user too.
ARM_TREE := build/arm
arm-programs: $(VENV)/build.installed
	$(CONFIGURE_STANDALONE) -B $(ARM_TREE) \
	  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
	$(BIN)/cmake --build $(ARM_TREE) --parallel $(JOBS)

test-arm: CASES = 6000
test-arm: build arm-programs
	$(COMPILE) unsanitized
	qemu-aarch64 $(ARM_TREE)/vectors
	qemu-aarch64 $(ARM_TREE)/reducers
	qemu-aarch64 $(ARM_TREE)/sanitize $(CASES) $(ARM_TREE)/digests
	$(BUILD_TREE)/tests/unsanitized $(CASES) $(ARM_TREE)/expected
	diff $(ARM_TREE)/expected $(ARM_TREE)/digests

lint: build $(VENV)/test.installed $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --package torch_ops
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/python -m tools.clang_tidy $(BUILD_TREE)

format: $(VENV)/lint.installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_FILES)

clean:
	rm -rf build dist torch_ops/include torch_ops/lib torch_ops/share torch_ops/_build.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The .pth file makes this checkout importable from anywhere, as an editable install would.
# pip would byte-compile every module, on one core. Only the tests import enough to repay that.
# A few of their packages hold files for a newer Python, which fail to compile.
unexport PYTHONDONTWRITEBYTECODE
$(VENV)/%.installed: requirements/%.txt | $(BIN)/python
	$(BIN)/python -m pip install --no-compile "torch==$(TORCH).*" --requirement $<
	$(if $(filter test,$*),$(BIN)/python -m compileall -qq -j0 $(VENV)/lib || true)
	echo "$(CURDIR)" > "$$($(BIN)/python -c "import site; print(site.getsitepackages()[0])")/torch_ops.pth"
	touch $@

include cmake/cuda.mk
include cmake/gpu.mk
include cmake/wheel.mk
