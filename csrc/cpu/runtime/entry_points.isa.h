// This instruction set's implementation of each member of Kernels.
#pragma once

#include <type_traits>

#include "core/kernels.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator
#define TORCH_OPS_DECLARE(kernel) std::remove_pointer_t<decltype(Kernels::kernel)> kernel;
TORCH_OPS_FOR_EACH_KERNEL(TORCH_OPS_DECLARE)
#undef TORCH_OPS_DECLARE

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
