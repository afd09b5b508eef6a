// Arithmetic on indices, which are 32 bits wide unless a call needs 64.
#pragma once

#include <type_traits>

#include "core/common.h"

namespace torch_ops::cuda {

// Division by a positive value that is known before the launch. A GPU has no integer divider, so
// this multiplies by a reciprocal one bit wider than an Index, and shifts (Granlund and
// Montgomery's method). The sum cannot carry, because n is not negative.
template <class Index>
struct Divider {
  using Unsigned = std::make_unsigned_t<Index>;
  using Product = std::conditional_t<sizeof(Index) == 4, uint64_t, unsigned __int128>;
  static constexpr int kBits = 8 * sizeof(Index);

  Index divisor;
  uint32_t shift;
  Unsigned multiplier;

  explicit Divider(int64_t value = 1)
      : divisor(static_cast<Index>(value)),
        shift(bits_for(value - 1)),
        multiplier(static_cast<Unsigned>((((Product{1} << shift) - value) << kBits) / value + 1)) {}

  TORCH_OPS_INLINE Index quotient(Index n) const {
    const auto low = static_cast<Unsigned>(n);
    const auto high = static_cast<Unsigned>(Product{low} * multiplier >> kBits);
    return static_cast<Index>((high + low) >> shift);
  }
};

// One instruction, for a dividend and a divisor below 2^16, as counts in shared memory are.
// The reciprocal is rounded down, so that it fits for a divisor of 1, and the dividend is raised.
struct SmallDivider {
  int32_t divisor;
  uint32_t multiplier;
  uint64_t addend = multiplier;

  explicit SmallDivider(int64_t value = 1)
      : divisor(static_cast<int32_t>(value)), multiplier(UINT32_MAX / divisor) {}

  TORCH_OPS_INLINE int32_t quotient(int32_t n) const {
    return static_cast<int32_t>((uint64_t{static_cast<uint32_t>(n)} * multiplier + addend) >> 32);
  }
};

// least() and greatest() would widen to 64 bits.
template <class Index>
TORCH_OPS_INLINE Index lesser(Index a, std::type_identity_t<Index> b) {
  return a < b ? a : b;
}

template <class Index>
TORCH_OPS_INLINE Index greater(Index a, std::type_identity_t<Index> b) {
  return a > b ? a : b;
}

// Whether 0 <= index < size, in one comparison.
template <class Index>
TORCH_OPS_INLINE bool is_within(Index index, std::type_identity_t<Index> size) {
  using Unsigned = std::make_unsigned_t<Index>;
  return static_cast<Unsigned>(index) < static_cast<Unsigned>(size);
}

// Takes the innermost coordinate off a row-major `position`, and returns it.
template <class Index, class AnyDivider>
  requires std::is_same_v<Index, decltype(AnyDivider::divisor)>
TORCH_OPS_INLINE Index peel(Index& position, const AnyDivider& size) {
  const Index whole = position;
  position = size.quotient(whole);
  return whole - position * size.divisor;
}

}  // namespace torch_ops::cuda
