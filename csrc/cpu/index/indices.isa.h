// Reading indices. It is the only part of gather that depends on their type.
#pragma once

#include "core/gather_geometry.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Writes rule.locate() of each tuple in `tuples` to `offsets`.
void locate_tuples(const IndexRule& rule, const void* indices, Range tuples, int64_t* offsets);

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
