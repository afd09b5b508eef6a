#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

#define TORCH_OPS_ASSIGN(kernel) .kernel = (kernel),
extern constexpr Kernels kKernels{TORCH_OPS_FOR_EACH_KERNEL(TORCH_OPS_ASSIGN)};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
