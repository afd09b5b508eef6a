#include "cuda/runtime/entry_points.h"

namespace torch_ops {

const Kernels& cuda_kernels() {
#define TORCH_OPS_ENTRY(name) .name = cuda::name,
  static constexpr Kernels kKernels{TORCH_OPS_FOR_EACH_KERNEL(TORCH_OPS_ENTRY)};
#undef TORCH_OPS_ENTRY
  return kKernels;
}

}  // namespace torch_ops
