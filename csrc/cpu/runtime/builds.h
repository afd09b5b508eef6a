// The builds of cpu/kernels. The last two exist only on x86-64.
#pragma once

#include "core/kernels.h"

namespace torch_ops::cpu {
namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}
}  // namespace torch_ops::cpu
