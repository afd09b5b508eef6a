# The CUDA checks that need no GPU. docs/cuda-checks.md describes them.
.PHONY: interpreted cuda-check cuda-model cuda-architectures

# NVIDIA's wheels put their programs here.
WITH_CUDA_TOOLS = PATH="$$(echo $(abspath $(VENV))/lib/*/site-packages/nvidia/cu13/bin):$$PATH"

# In CI these settings are those of every build, so nothing is compiled again.
interpreted: export TORCH_OPS_CUDA = ON
interpreted: export TORCH_CUDA_ARCH_LIST = 9.0+PTX
interpreted: CMAKE_ARGS += -DTORCH_OPS_WERROR=ON
interpreted: build $(VENV)/test.installed $(VENV)/cuda.installed
	$(BIN)/python -c "import torch_ops; assert 'sm_90' in torch_ops.build_info()['cuda_architectures']"
	$(WITH_CUDA_TOOLS) $(COMPILE) interpreted_ops interpreted_stock

INTERPRETED_TESTS := $(wildcard $(addprefix tests/*/test_,kernels.py examples.py strategies.py)) \
  $(addprefix tests/index/test_,reductions.py reduction_examples.py) \
  $(addprefix tests/pool/test_,adaptive.py unpool.py) \
  $(addprefix tests/operators/test_,operators.py autograd.py long_sums.py bad_input.py errors.py) \
  tests/kernels/cuda/test_variants.py tests/kernels/cuda/interpreter_checks.py

cuda-check: interpreted
	$(WITH_CUDA_TOOLS) $(COMPILE) ptx_faults ptx_semantics ptx_census cuda_reducers cuda_errors
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -p tests.kernels.cuda.plugin \
	  --numprocesses=$(JOBS) --dist=worksteal $(INTERPRETED_TESTS) $(ARGS)

cuda-model: interpreted
	$(WITH_CUDA_TOOLS) $(BIN)/python -m benchmarks.cuda_model $(ARGS)

# Only compiles, for the oldest and the newest.
cuda-architectures:
	find csrc/cuda -name '*.cu' | xargs -P $(JOBS) -n 1 nvcc -std=c++20 -Icsrc --Werror=all-warnings \
	  -gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_120,code=sm_120 --fatbin -o /dev/null
