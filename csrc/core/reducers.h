// The library's reducers. C++'s operators work on numbers and on vectors alike. For the rest, each
// device has a Math, in its reduce/math file:
//
//   One<Number>, Offset<V>          a V of one number, and the integers that go with a V
//   constant<V>(number)
//   select(mask, yes, no)
//   keeps_maximum(earlier, later)   the mask of `later <= earlier`, or `earlier` is a NaN
//   maximum(earlier, later)         the one that this mask selects, or for a NaN, any NaN
//   exclusive_or(value, key)        of their bits, where the key is one Number
//   plus(a, b)                      which wraps where the device may sum garbage
//   power_of_two(rounded)           2^n, for a float whose lowest bits hold the integer n
//   clamp(value, lowest, highest)   for float32
//   quotient(sum, divisor)          to the divisor's precision
//   rounded(formula, sum, divisor)  formula(sum, divisor) in float32, rounded half to even
#pragma once

#include <limits>

#include "core/reducer.h"
#include "core/requantization.h"

namespace torch_ops {

template <class Number>
inline constexpr Number kLowest =
    std::numeric_limits<Number>::has_infinity ? -std::numeric_limits<Number>::infinity()
                                              : std::numeric_limits<Number>::lowest();

// A maximum or a minimum. That is chosen at run time, so that the two share their kernels: a
// minimum is the maximum of cells whose order has been reversed.
template <class T, class DeviceMath>
struct Extreme {
  using Number = T;
  using Math = DeviceMath;

  // Flipping a float's sign, or all the bits of an integer, reverses the order and loses nothing.
  struct Orient {
    T key;

    template <class V>
    TORCH_OPS_INLINE V operator()(V value) const {
      return Math::exclusive_or(value, key);
    }
  };

  Orient lift, finish;

  explicit Extreme(bool is_minimum)
      : lift{static_cast<T>(is_minimum ? (std::is_integral_v<T> ? T(-1) : -T(0)) : T(0))},
        finish(lift) {}

  template <class V>
  TORCH_OPS_INLINE V identity() const {
    return Math::template constant<V>(kLowest<T>);
  }
  template <class V>
  TORCH_OPS_INLINE auto keeps(V earlier, V later) const {
    return Math::keeps_maximum(earlier, later);
  }
  template <class V>
  TORCH_OPS_INLINE V merge(V earlier, V later) const {
    return Math::maximum(earlier, later);
  }
};

// What the sums have in common.
template <class T, class DeviceMath>
struct Addition {
  using Number = T;
  using Math = DeviceMath;

  template <class V>
  TORCH_OPS_INLINE V identity() const {
    return V{};
  }
  template <class V>
  TORCH_OPS_INLINE V merge(V earlier, V later) const {
    return Math::plus(earlier, later);
  }
};

template <class T, class Math>
struct Sum : Addition<T, Math> {
  Unchanged lift, finish;
};

template <class T, class Math>
struct Mean : Addition<T, Math> {
  using Divisor = T;

  struct Divide {
    template <class V, class Divisors>
    TORCH_OPS_INLINE auto operator()(V sum, Divisors divisor) const {
      return Math::quotient(sum, divisor);
    }
  };

  Unchanged lift;
  Divide finish;
};

// For strategies that do not know how many cells there are. The mean of none is 0.
template <class T, class DeviceMath>
struct CountingMean {
  using Number = T;
  using Math = DeviceMath;

  struct Count {
    template <class V>
    TORCH_OPS_INLINE Pair<V> operator()(V cell) const {
      return {cell, Math::template constant<V>(1)};
    }
  };

  struct Divide {
    template <class V>
    TORCH_OPS_INLINE V operator()(Pair<V> total) const {
      const V one = Math::template constant<V>(1);
      return Math::quotient(total.first, Math::select(total.second > one, total.second, one));
    }
  };

  Count lift;
  Divide finish;

  template <class V>
  TORCH_OPS_INLINE Pair<V> identity() const {
    return {V{}, V{}};
  }
  template <class V>
  TORCH_OPS_INLINE Pair<V> merge(Pair<V> earlier, Pair<V> later) const {
    return {earlier.first + later.first, earlier.second + later.second};
  }
};

// The mean of 8-bit codes, as a code. The devices agree because neither build contracts the formula
// into fused multiply-adds, or approximates its division.
template <class T, class Count, class Math>
struct QuantizedMean : Addition<T, Math> {
  using Divisor = Count;

  // The most cells whose sum fits in a T.
  static constexpr int64_t kMostCells = std::numeric_limits<T>::max() / UINT8_MAX;

  struct Centre {
    T zero_point;

    template <class V>
    TORCH_OPS_INLINE V operator()(V code) const {
      return code - zero_point;
    }
  };

  struct Requantize {
    float scale_ratio, zero_point, lowest, highest;

    template <class V, class Divisors>
    TORCH_OPS_INLINE V operator()(V sum, Divisors divisor) const {
      const auto formula = [&](auto real_sum, auto real_divisor) TORCH_OPS_LAMBDA_INLINE {
        return Math::clamp(real_sum * (scale_ratio / real_divisor) + zero_point, lowest, highest);
      };
      return Math::rounded(formula, sum, divisor);
    }
  };

  Centre lift;
  Requantize finish;

  QuantizedMean(const Requantization& rule, float lowest_code)
      : lift{static_cast<T>(rule.input_zero_point)},
        finish{rule.scale_ratio, static_cast<float>(rule.output_zero_point), lowest_code,
               lowest_code + UINT8_MAX} {}
};

}  // namespace torch_ops
