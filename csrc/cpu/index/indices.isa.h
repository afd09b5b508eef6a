// Reading indices. It is the only part of gather that depends on their type.
#pragma once

#include "core/gather_geometry.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Writes the address of each lookup's slice, or kNowhere. Returns whether they all have one.
bool locate_lookups(const IndexRule& rule, const void* indices, Range lookups, int64_t* addresses);

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
