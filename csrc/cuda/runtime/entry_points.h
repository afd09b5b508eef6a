#pragma once

#include <type_traits>

#include "core/kernels.h"

namespace torch_ops::cuda {

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator
#define TORCH_OPS_DECLARE(name) std::remove_pointer_t<decltype(Kernels::name)> name;
TORCH_OPS_FOR_EACH_KERNEL(TORCH_OPS_DECLARE)
#undef TORCH_OPS_DECLARE

}  // namespace torch_ops::cuda
