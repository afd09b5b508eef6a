// Sums of exponentials that cannot overflow. Each term has the *shift* of its group taken off
// first. No result depends on the shifts, so they need no derivative.
#pragma once

#include <limits>

#include "dispatch/checks.h"

namespace torch_ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// From the groups' maxima. In a group of only -inf, every exponential is then 0.
inline Tensor shifts_from(const Tensor& maxima) {
  return maxima.masked_fill(maxima.eq(-kInfinity), 0);
}

// The logarithm of the sums that would have come without shifts. An infinite one has no gradient.
inline Tensor shifted_log(const Tensor& sums, const Tensor& shifts) {
  const Tensor is_empty = sums.eq(0);
  const Tensor finite = sums.masked_fill(is_empty.logical_or(shifts.eq(kInfinity)), 1);
  return finite.log().add(shifts.masked_fill(is_empty, -kInfinity));
}

}  // namespace torch_ops
