// Division of a non-negative index by a positive value that is known before the launch.
#pragma once

#include <bit>

#include "core/common.h"

namespace torch_ops::cuda {

template <class Index>
struct Divider {
  Index divisor;

  explicit Divider(int64_t value = 1) : divisor(value) {}
  TORCH_OPS_INLINE Index quotient(Index n) const { return n / divisor; }
};

// A GPU has no integer divider, so this multiplies by a 33-bit reciprocal and shifts (Granlund and
// Montgomery's method). The sum cannot carry, because n is below 2^31.
template <>
struct Divider<int32_t> {
  int32_t divisor;
  uint32_t shift;
  uint32_t multiplier;

  explicit Divider(int64_t value = 1)
      : divisor(static_cast<int32_t>(value)),
        shift(std::bit_width(static_cast<uint32_t>(value - 1))),
        multiplier(static_cast<uint32_t>((((int64_t{1} << shift) - value) << 32) / value + 1)) {}

  TORCH_OPS_INLINE int32_t quotient(int32_t n) const {
    const auto low = static_cast<uint32_t>(n);
    const auto high = static_cast<uint32_t>(uint64_t{low} * multiplier >> 32);
    return static_cast<int32_t>((high + low) >> shift);
  }
};

// Takes the innermost coordinate off a row-major `position`, and returns it.
template <class Index>
TORCH_OPS_INLINE Index peel(Index& position, const Divider<Index>& size) {
  const Index whole = position;
  position = size.quotient(whole);
  return whole - position * size.divisor;
}

}  // namespace torch_ops::cuda
