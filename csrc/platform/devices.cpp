#include "platform/devices.h"

#include <ATen/Version.h>
#include <ATen/detail/CUDAHooksInterface.h>

#include "cpu/runtime/builds.h"

namespace torch_ops {
namespace {

// Following PyTorch's choice makes ATEN_CPU_CAPABILITY apply to both.
const cpu::Build& chosen_build() {
  static const cpu::Build chosen = [] {
    const std::string capability = at::get_cpu_capability();
    const int usable_bytes = capability == "AVX512" ? 64 : capability == "AVX2" ? 32 : 16;
    for (const cpu::Build& build : cpu::builds()) {
      if (build.vector_bytes <= usable_bytes) return build;
    }
    TORCH_CHECK(false, "torch_ops was built only for ", cpu::builds().back().name,
                ", but PyTorch is using ", capability,
                ". Rebuild it without TORCH_OPS_CPU=native: in its checkout, run `make`.");
  }();
  return chosen;
}

}  // namespace

const Kernels& kernels_for(c10::DeviceType device) {
  if (device == c10::kCPU) return chosen_build().kernels;
  TORCH_CHECK(!at::detail::getCUDAHooks().hasROCM(),
              "torch_ops has no kernels for AMD's GPUs. Move the tensors to the CPU.");
  return cuda_kernels();
}

std::vector<c10::DeviceType> devices_with_kernels() {
  try {
    kernels_for(c10::kCUDA);
    return {c10::kCPU, c10::kCUDA};
  } catch (const std::exception&) {
    return {c10::kCPU};
  }
}

const char* cpu_capability() {
  return chosen_build().name;
}

}  // namespace torch_ops
