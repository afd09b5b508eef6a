// The quickest order for a chain of merges. To track offsets, a merge first tests its earlier total
// for a NaN. If the chain runs backwards that is the new cell, so the test waits for nothing.
#pragma once

#include "core/common.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Which of `count` cells to take at this step.
template <class Reduction>
TORCH_OPS_INLINE constexpr int64_t in_merge_order(int64_t step, int64_t count) {
  return Reduction::kTracksOffsets ? count - 1 - step : step;
}

template <class Reduction, class Total>
TORCH_OPS_INLINE Total merge_next(const Reduction& reduction, Total so_far, Total next) {
  return Reduction::kTracksOffsets ? reduction.merge(next, so_far) : reduction.merge(so_far, next);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
