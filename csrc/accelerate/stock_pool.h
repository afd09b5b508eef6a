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

// Where windows hardly overlap, stock reads each cell about once, as we do, and we gain only if our
// lanes are full. They are full for the windows that networks have: small ones, square ones, and
// those that span whole axes. The rest are *odd*. So are nearly all in 64 bits, where lanes are
// few.
//
// `counts` are the windows along each spatial axis. With `lines_are_odd`, the long windows of a 1-D
// input do not count as square.
inline bool has_odd_windows(const Tensor& input, at::IntArrayRef counts, bool lines_are_odd) {
  if (input.dim() < std::ssize(counts)) return false;
  double longest = 1, shortest = INFINITY;
  int64_t long_axes = 0;
  const bool has_channels = has_channels_innermost(input, std::ssize(counts));
  bool spans = true;
  for (int64_t axis = 1; axis <= std::ssize(counts); ++axis) {
    const int64_t size = input.size(-axis), count = greatest(counts.end()[-axis], 1);
    if (size == 1) continue;
    const double step = static_cast<double>(size) / static_cast<double>(count);
    longest = std::max(longest, step);
    shortest = std::min(shortest, step);
    spans &= count == 1 || (step <= 2 && !(has_channels && axis == 1));
    ++long_axes;
  }
  constexpr double kLongestQuickStep = 4.5;  // the kernels have shuffles for strides up to 4
  const bool is_small = longest < kLongestQuickStep;
  if (input.element_size() == 8) return !is_small || has_channels;
  return !is_small && !spans && (longest > 2 * shortest || (lines_are_odd && long_axes == 1));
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
