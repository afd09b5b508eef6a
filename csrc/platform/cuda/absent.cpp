// Stands in for the CUDA kernels in a build without them.
#include <stdexcept>

#include "core/kernels.h"

namespace torch_ops {

const Kernels& cuda_kernels() {
  throw std::runtime_error(
      "torch_ops was built without CUDA, so it has no GPU kernels. With a CUDA build of PyTorch "
      "and a matching nvcc on PATH, install it from source again: TORCH_OPS_CUDA=ON "
      "pip install --force-reinstall --no-deps --no-cache-dir <the source of torch_ops>");
}

}  // namespace torch_ops
