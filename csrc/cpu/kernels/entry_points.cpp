#include "cpu/kernels/entry_points.h"
#include <cstdlib>

#include "cpu/builds.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
extern const int64_t kAheadIn = getenv("AIN") ? atoll(getenv("AIN")) : 4096;
extern const int64_t kStreamAhead = getenv("AST") ? atoll(getenv("AST")) : 2048;
extern const int64_t kAheadOut = getenv("AOUT") ? atoll(getenv("AOUT")) : 2048;

#define TORCH_OPS_ASSIGN(kernel) .kernel = (kernel),
extern constexpr Kernels kKernels{TORCH_OPS_FOR_EACH_KERNEL(TORCH_OPS_ASSIGN)};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
