// Adding some lanes only. The others may get +0 added instead, so a total must not be -0.
#pragma once

#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Adds the terms whose label is `wanted`.
template <class V>
TORCH_OPS_INLINE V add_if_equal(V total, V terms, IntsFor<V> labels, LaneOf<IntsFor<V>> wanted) {
  if constexpr (kVectorBytes == 64) return labels == wanted ? total + terms : total;
  return total + (labels == wanted ? terms : V{});
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
