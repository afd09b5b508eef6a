# The checks that need a GPU. docs/cuda-checks.md describes them.
FIRST_RUN := gpu-test-first gpu-bench gpu-routing gpu-demo gpu-test
SECOND_RUN := gpu-cpu-threads gpu-memcheck gpu-racecheck gpu-bench-compiled gpu-test-compiled
.PHONY: gpu-check gpu-check-more gpu-build $(FIRST_RUN) $(SECOND_RUN)

STARTED := $(shell date +%s)

# With the Python and PyTorch that are installed. A failed stage does not stop the next.
gpu-check: STAGES = $(FIRST_RUN)
gpu-check-more: STAGES = $(SECOND_RUN)
gpu-check gpu-check-more: gpu-build
	$(MAKE) --jobs=1 --keep-going --assume-old=gpu-build STARTED=$(STARTED) $(STAGES)

$(FIRST_RUN) $(SECOND_RUN): gpu-build

# Seconds from the start of a run, for 16 cores, so that a stage has the time that earlier ones left.
DEADLINE.gpu-build := 150
DEADLINE.gpu-test-first := 200
DEADLINE.gpu-bench := 270
DEADLINE.gpu-routing := 360
DEADLINE.gpu-demo := 390
DEADLINE.gpu-test := 570
DEADLINE.gpu-cpu-threads := 220
DEADLINE.gpu-memcheck := 285
DEADLINE.gpu-racecheck := 340
DEADLINE.gpu-bench-compiled := 470
DEADLINE.gpu-test-compiled := 570
STAGE_SECONDS ?= $$(($(STARTED) + $(DEADLINE.$@) - $$(date +%s)))

# Runs the command after it for a limited time, and keeps its output. It is interrupted before it
# is killed, so that pytest and the benchmark can sum up.
LOGS ?= build/gpu-check
STAGE = mkdir -p "$(LOGS)" && LOG="$(LOGS)/$@.log" LIMIT=$(STAGE_SECONDS) PYTHONUNBUFFERED=1 bash -c ' \
  timeout --signal=INT --kill-after=5 $$((LIMIT > 0 ? LIMIT : 1)) \
    bash -o pipefail -c '\''env "$$@" 2>&1 | tee --ignore-interrupts "$$LOG"'\'' $@ "$$@"; \
  status=$$?; \
  echo "$@: exit status $$status after $$SECONDS of $$LIMIT seconds" | tee --append "$$LOG"; \
  exit $$status' $@

# --dist=loadgroup would give a test that ends its worker to the next, again and again.
HANG_SECONDS ?= 60
PYTEST = OMP_NUM_THREADS=1 TORCHINDUCTOR_COMPILE_THREADS=1 $(PYTHON) -m pytest -q -rfEs --tb=short \
  --numprocesses=$(JOBS) --maxprocesses=16 --max-worker-restart=100 --dist=load --durations=20 \
  -p tests.support.gpu_workers --hang-seconds=$(HANG_SECONDS) -k "cuda and not cpu"

GPU_FIRST_TESTS ?= tests/operators/test_cuda.py tests/kernels/cuda tests/accelerate/test_cuda.py
GPU_OTHER_TESTS ?= $(addprefix --ignore=,$(GPU_FIRST_TESTS))
GPU_SANITIZED_TESTS ?= tests/kernels/cuda
GPU_CASES ?= ''
CPU_THREADS ?= 16 1 4 8 2

# A build from another machine will do, if it is of these sources and runs here.
RUNS_HERE = import torch, torch_ops; [torch_ops.avg_pool1d(torch.ones(1, 2, device=d), 2).item() for d in (\"cpu\", \"cuda\")]
gpu-build:
	@$(STAGE) TORCH_OPS_CUDA=ON TORCH_OPS_CPU=native sh -ec ' \
	  $(PYTHON) -c "import torch; assert torch.cuda.is_available(), \"PyTorch sees no GPU\""; \
	  if $(SOURCES_DIGEST) | cmp -s - $(BUILT_DIGEST) && $(PYTHON) -c "$(RUNS_HERE)"; then \
	    echo Using the build that is here.; \
	  else \
	    $(PYTHON) setup.py --quiet build_ext --inplace; $(SOURCES_DIGEST) > $(BUILT_DIGEST); \
	  fi; \
	  $(PYTHON) setup.py --quiet egg_info'

gpu-test-first:
	@$(STAGE) $(PYTEST) -m "not compiles" $(GPU_FIRST_TESTS) $(ARGS)

gpu-test:
	@$(STAGE) $(PYTEST) -m "not compiles" $(GPU_OTHER_TESTS) $(ARGS)

gpu-test-compiled: HANG_SECONDS = 100
gpu-test-compiled:
	@$(STAGE) $(PYTEST) -m compiles $(ARGS)

gpu-bench:
	@$(STAGE) $(PYTHON) -m benchmarks.gpu --filter $(GPU_CASES) $(ARGS)

gpu-bench-compiled:
	@$(STAGE) $(PYTHON) -m benchmarks.gpu --compile --filter $(GPU_CASES) $(ARGS)

gpu-routing:
	@$(STAGE) $(PYTHON) -m benchmarks.gpu_routing $(GPU_ROUTING_ARGS)

gpu-demo:
	@$(STAGE) PYTHONPATH=. $(PYTHON) examples/demo.py --device cuda $(GPU_DEMO_ARGS)

gpu-cpu-threads:
	@$(STAGE) sh -ec 'for count in $(CPU_THREADS); do "$$@" --threads $$count; done' $@ \
	  $(PYTHON) -m benchmarks --suite workloads --peers PyTorch --rounds 1 --filter $(GPU_CASES) $(ARGS)

# PyTorch's cache would hide an overrun inside one of its blocks, and so would an adjacent allocation.
gpu-memcheck: SANITIZER = PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool memcheck --padding 256
gpu-racecheck: SANITIZER = compute-sanitizer --tool racecheck --racecheck-num-workers 1

# By default it has ports for only 10 processes.
gpu-memcheck gpu-racecheck:
	@$(STAGE) $(SANITIZER) --error-exitcode 1 --report-api-errors no \
	  --kernel-name kns=torch_ops --target-processes all --max-connections 64 \
	  env $(PYTEST) $(GPU_SANITIZED_TESTS) $(ARGS)
