// Sums of exponentials that cannot overflow. Each term has the *shift* of its group taken off
// first. No result depends on the shifts, so they need no derivative.
#pragma once

#include <ATen/ops/where.h>

#include <cmath>
#include <limits>

#include "dispatch/checks.h"

namespace torch_ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// From the groups' maxima. In a group of only -inf, every exponential is then 0.
inline Tensor shifts_from(const Tensor& maxima) {
  return maxima.nan_to_num(NAN, kInfinity, 0);
}

// The logarithm of the sums that would have come without shifts. Where a shift is not finite, its
// sum is NaN, and it is the result.
inline Tensor shifted_log(const Tensor& sums, const Tensor& shifts) {
  return at::where(sums.gt(0), sums, 1).log().add(at::where(sums.eq(0), -kInfinity, shifts));
}

}  // namespace torch_ops
