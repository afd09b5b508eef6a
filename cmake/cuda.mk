# The CUDA checks that need no GPU. docs/cuda-checks.md describes them.
.PHONY: simulated-gpu cuda-simulate cuda-check cuda-model cuda-architectures

# NVIDIA's wheels put their programs here.
WITH_CUDA_TOOLS = PATH="$$(echo $(abspath $(VENV))/lib/*/site-packages/nvidia/cu13/bin):$$PATH"
SIMULATED_PYTHON := $(BUILD_TREE)/tools/simulated_gpu/python
SIMULATED_PYTEST = OMP_NUM_THREADS=1 $(SIMULATED_PYTHON) -m pytest -q -p tests.simulated_gpu.plugin \
  --numprocesses=$(JOBS) --dist=worksteal

# In CI these settings are those of every build, so nothing is compiled again.
simulated-gpu: export TORCH_OPS_CUDA = ON
simulated-gpu: export TORCH_CUDA_ARCH_LIST = 9.0+PTX
simulated-gpu: CMAKE_ARGS += -DTORCH_OPS_WERROR=ON
simulated-gpu: build $(VENV)/test.installed $(VENV)/cuda.installed
	$(BIN)/python -c "import torch_ops; assert 'sm_90' in torch_ops.build_info()['cuda_architectures']"
	$(WITH_CUDA_TOOLS) $(COMPILE) simulated_kernels

PATH_TESTS := tests/simulated_gpu/path_checks.py tests/simulated_gpu/rehearsals.py \
  $(addprefix tests/operators/test_,cuda.py operators.py autograd.py scratch.py) tests/pool/test_lp_pool.py \
  $(addprefix tests/torch_scatter_api/test_,values.py errors.py out.py routes.py) \
  tests/edges/test_derivatives.py $(addprefix tests/fusion/test_,pyg_layers.py users_layers.py) \
  $(addprefix tests/accelerate/test_,cuda.py cuda_routing.py indexing.py random_calls.py random_indexing.py switch.py updates.py) \
  $(addprefix tests/integrations/test_,func.py op_info.py onnx_nodes.py python_api.py tf.py tf_scatter.py)

cuda-simulate: simulated-gpu
	$(SIMULATED_PYTEST) $(PATH_TESTS) $(ARGS)

KERNEL_TESTS := $(wildcard $(addprefix tests/*/test_,kernels.py examples.py strategies.py)) \
  $(addprefix tests/index/test_,reductions.py reduction_examples.py) tests/edges/test_exponentials.py \
  $(addprefix tests/pool/test_,adaptive.py min_pool.py unpool.py) \
  $(addprefix tests/operators/test_,long_sums.py bad_input.py errors.py) \
  tests/kernels/cuda $(addprefix tests/simulated_gpu/,kernel_checks.py model_checks.py)

cuda-check: simulated-gpu
	$(WITH_CUDA_TOOLS) $(COMPILE) ptx_faults ptx_semantics census_kernels cuda_reducers cuda_errors
	$(SIMULATED_PYTEST) --every-kernel $(KERNEL_TESTS) $(ARGS)

cuda-model: simulated-gpu
	$(WITH_CUDA_TOOLS) $(COMPILE) stock_pools
	$(WITH_CUDA_TOOLS) $(SIMULATED_PYTHON) -m tools.cuda_model $(ARGS)

# Only compiles, for the oldest and the newest. Nothing runs the code, so it need not be optimised.
cuda-architectures:
	find csrc/cuda -name '*.cu' | xargs -P $(JOBS) -n 1 nvcc -std=c++20 -Icsrc --Werror=all-warnings -Ofc=max \
	  -gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_120,code=sm_120 --fatbin -o /dev/null
