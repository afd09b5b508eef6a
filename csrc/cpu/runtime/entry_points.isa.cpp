#include "cpu/runtime/entry_points.isa.h"

#include <initializer_list>

namespace torch_ops::cpu::TORCH_OPS_ISA {

#define TORCH_OPS_NAME(kernel) #kernel,
static_assert(std::initializer_list<const char*>{TORCH_OPS_FOR_EACH_KERNEL(TORCH_OPS_NAME)}
                      .size() == sizeof(Kernels) / sizeof(void (*)()),
              "a kernel that is missing from TORCH_OPS_FOR_EACH_KERNEL would be null");

#define TORCH_OPS_ASSIGN(kernel) .kernel = (kernel),
extern constexpr Kernels kKernels{TORCH_OPS_FOR_EACH_KERNEL(TORCH_OPS_ASSIGN)};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
