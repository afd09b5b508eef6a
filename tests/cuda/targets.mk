# The CUDA checks. docs/cuda.md describes them.
.PHONY: cuda-check gpu-check gpu-build gpu-test gpu-sanitize gpu-bench

# Without a GPU. In CI these settings are those of every build, so nothing is compiled again.
cuda-check: export TORCH_OPS_CUDA = ON
cuda-check: export TORCH_CUDA_ARCH_LIST = 9.0+PTX
cuda-check: CMAKE_ARGS += -DTORCH_OPS_WERROR=ON
cuda-check: build
	$(BIN)/python -c "import torch_ops; assert 'sm_90' in torch_ops.build_info()['cuda_architectures']"
	$(BIN)/cmake --build $(BUILD_TREE) --target cuda_harness --parallel $(JOBS)
	$(BIN)/python tests/cuda/harness.py $(BUILD_TREE) $(ARGS)

# With a GPU, and the Python and PyTorch that are installed. A failed stage does not stop the next.
gpu-check: gpu-build
	$(MAKE) --jobs=1 --keep-going --assume-old=gpu-build gpu-test gpu-sanitize gpu-bench

gpu-build:
	$(PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('PyTorch sees no GPU')"
	TORCH_OPS_CUDA=ON $(PYTHON) setup.py --quiet build_ext --inplace

# A file stays in one process, so the huge tensors are made one at a time.
IN_PARALLEL = $(shell $(PYTHON) -c "import xdist" 2>/dev/null && echo --numprocesses=8 --dist=loadfile)
gpu-test: gpu-build
	OMP_NUM_THREADS=2 $(PYTHON) -m pytest -q -k cuda $(IN_PARALLEL) $(ARGS)

# PyTorch's cache would hide an overrun inside one of its blocks.
gpu-sanitize: gpu-build
	PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool memcheck --error-exitcode 1 \
	  --kernel-name kns=torch_ops --report-api-errors no \
	  $(PYTHON) -m pytest -q tests/cuda/test_variants.py -k "not cpu" $(ARGS)

BENCH_SECONDS ?= 120
gpu-bench: gpu-build
	$(PYTHON) -m benchmarks.gpu --seconds $(BENCH_SECONDS) $(ARGS)
