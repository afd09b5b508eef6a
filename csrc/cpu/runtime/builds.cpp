#include "cpu/runtime/builds.h"

namespace torch_ops::cpu {

namespace avx512 {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace baseline {
extern const Kernels kKernels;
}

std::span<const Build> builds() {
  static constexpr Build kBuilds[] = {
#ifdef TORCH_OPS_HAS_avx512
      {"AVX512", 64, avx512::kKernels},
#endif
#ifdef TORCH_OPS_HAS_avx2
      {"AVX2", 32, avx2::kKernels},
#endif
#ifdef TORCH_OPS_HAS_baseline
      {"DEFAULT", 16, baseline::kKernels},
#endif
  };
  return kBuilds;
}

}  // namespace torch_ops::cpu
