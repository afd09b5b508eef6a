#pragma once

#include <ATen/core/TensorBase.h>

#include "core/kernels.h"

namespace torch_ops {

// False for a Meta or empty result, which is complete once it is allocated.
inline bool needs_kernel(const at::TensorBase& result) {
  return !result.is_meta() && result.numel() != 0;
}

// The CPU's or the GPU's. It throws if the build has none that can run.
const Kernels& kernels_for(c10::DeviceType device);

inline const Kernels& kernels_for(const at::TensorBase& tensor) {
  return kernels_for(tensor.device().type());
}

std::vector<c10::DeviceType> devices_with_kernels();

// The instruction set of the CPU kernels: the widest that was built and that PyTorch itself uses.
const char* cpu_capability();

}  // namespace torch_ops
