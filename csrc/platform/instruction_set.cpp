// Picks one of the builds of cpu/kernels.
#include <ATen/Version.h>

#include "cpu/runtime/builds.h"

namespace torch_ops {
namespace {

struct InstructionSet {
  const char* name;
  const Kernels* kernels;
};

// Following PyTorch's choice makes ATEN_CPU_CAPABILITY apply to both.
const InstructionSet& chosen() {
  static const InstructionSet set = []() -> InstructionSet {
#ifdef __x86_64__
    const std::string capability = at::get_cpu_capability();
    if (capability == "AVX512") return {"AVX512", &cpu::avx512::kKernels};
    if (capability == "AVX2") return {"AVX2", &cpu::avx2::kKernels};
#endif
    return {"DEFAULT", &cpu::baseline::kKernels};
  }();
  return set;
}

}  // namespace

const Kernels& cpu_kernels() {
  return *chosen().kernels;
}

const char* cpu_capability() {
  return chosen().name;
}

}  // namespace torch_ops
