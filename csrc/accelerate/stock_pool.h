// What stock's pools have in common.
#pragma once

#include <ATen/Context.h>

#include "accelerate/layout.h"
#include "accelerate/stand_in.h"
#include "accelerate/stock_gradients.h"
#include "accelerate/stock_window.h"
#include "ops/dtypes.h"

namespace torch_ops {

inline bool is_float(const Tensor& input) {
  return kFloats.holds(input.scalar_type());
}

// There, stock refuses its unpools and the gradients of several pools. Ours are deterministic.
inline bool is_deterministic_on_gpu(const Tensor& input) {
  return input.is_cuda() && at::globalContext().deterministicAlgorithms();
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
