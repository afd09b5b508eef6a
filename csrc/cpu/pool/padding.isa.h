#pragma once

#include "core/reducer.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Makes the lanes outside `is_real` totals of no cells. Their offsets are left as they are: such a
// total wins only where every cell ties with it, and a window starts from its first real offset.
template <class Reduction, class Mask, class Total>
TORCH_OPS_INLINE Total without_padding(const Reduction& reduction, Mask is_real, Total total) {
  using V = Vec<typename Reduction::Number, kWidth<Mask>>;
  const auto identity = reduction.reducer.template identity<V>();
  if constexpr (Reduction::kTracksOffsets) {
    return {blend(is_real, total.first, identity), total.second};
  } else {
    return map_parts([&](V real, V none)
                         TORCH_OPS_LAMBDA_INLINE { return blend(is_real, real, none); },
                     total, identity);
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
