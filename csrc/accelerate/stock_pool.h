// What stock's pools have in common.
#pragma once

#include "accelerate/layout.h"
#include "accelerate/stand_in.h"
#include "accelerate/stock_gradients.h"
#include "accelerate/stock_window.h"
#include "ops/dtypes.h"

namespace torch_ops {

inline bool is_float(const Tensor& input) {
  return kFloats.holds(input.scalar_type());
}

// Until the GPU has this much to do, a call takes as long as the host does. Indices take a second
// launch, and so does a gradient.
inline Objection gpu_pool_slowness(const Tensor& input, double reads, bool takes_two_launches) {
  if (is_deterministic_on_gpu(input)) return nullptr;
  return unless_at_least(reads, takes_two_launches ? 1 << 24 : 1 << 23);
}

// Stock adds up a cell's gradient in the input's dtype. In 16 bits, a long sum stalls.
inline Objection gradient_difference(const Tensor& input, double windows_per_cell) {
  const bool may_stall = input.element_size() == 2 && windows_per_cell > 32;
  return may_stall ? objections::kDerivative : nullptr;
}

inline Objection shape_difference(const Tensor& input, int64_t rank, bool stock_keeps_layout) {
  if ((input.dim() != rank + 1 && input.dim() != rank + 2) || is_empty(input))
    return objections::kArguments;
  if (!stock_keeps_layout) return nullptr;
  return matches_stock_layout(input, rank) ? nullptr : objections::kStrides;
}

// For an operator that keeps channels last in 2-D only.
inline Tensor as_stock_reads(const Tensor& input, int64_t rank) {
  return rank == 3 ? input.contiguous() : input;
}

}  // namespace torch_ops
