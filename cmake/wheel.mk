# One wheel for every supported PyTorch, in dist/. docs/development.md describes it.
.PHONY: wheel test-install

WHEEL_TORCHES ?= 2.11 2.12 2.13 2.14 2.15 2.16
TORCH_ROOTS := $(foreach minor,$(WHEEL_TORCHES),$(CURDIR)/build/pytorch/$(minor)/torch)

# A binding needs only PyTorch's headers and libraries, which are the same for every Python.
$(CURDIR)/build/pytorch/%/torch: | $(BIN)/python
	$(BIN)/python -m pip install --no-deps --no-compile --only-binary=:all: --python-version=3.12 \
	  --target=$(@D) "torch==$*.*"

# Code for 8.0 also runs on 8.6 and 8.9, and later GPUs compile the PTX.
wheel: export TORCH_CUDA_ARCH_LIST ?= 7.5 8.0 9.0 10.0 12.0+PTX
wheel: export TORCH_OPS_CUDA ?= ON
wheel: export TORCH_OPS_CPU = all
wheel: $(VENV)/build.installed $(VENV)/wheel.installed | $(TORCH_ROOTS)
	rm -rf build/lib.* build/untagged dist/*.whl
	TORCH_OPS_TORCH_ROOTS="$(subst $() ,:,$(TORCH_ROOTS))" \
	  $(BIN)/python -m build --wheel --no-isolation --outdir build/untagged
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --strip --wheel-dir dist \
	  --exclude libtorch_cpu.so --exclude libc10.so build/untagged/*.whl

test-install: build wheel $(VENV)/test.installed
	$(BIN)/python -m pytest tests/packaging/installation.py $(ARGS)
