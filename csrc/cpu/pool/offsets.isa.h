#pragma once

#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// window_select_adjoint, by the scatter strategy: adding each gradient at its offset.
decltype(window_select_adjoint) scatter_at_offsets;

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
