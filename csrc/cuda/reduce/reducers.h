// How the cells of a window combine. Every forward pooling strategy takes any *reducer*:
//
//   Cell, Total, Real        an element, a partial result, and the type of a divisor
//   identity(offset)         a total of no cells, given the offset of the window's first real one
//   lift(cell, offset)       a total of one cell
//   merge(earlier, later)    in row-major order; associative, but for rounding
//   finish(total, divisor)   the output element
//   kLongestChain            the most merges that may lead from a cell to a result
//   offsets                  if it has this member, each total's offset is written there
#pragma once

#include <cfloat>
#include <cmath>
#include <limits>

#include "cuda/pool/offsets.h"
#include "cuda/simd/elements.h"

namespace torch_ops::cuda {

// One step of Newton's method makes these as good as a division, at a third of its cost.
TORCH_OPS_INLINE float reciprocal(float divisor) {
  const float rough = rough_reciprocal(divisor);
  return fmaf(fmaf(-divisor, rough, 1), rough, rough);
}

TORCH_OPS_INLINE float quotient(float sum, float divisor) {
  const float weight = reciprocal(divisor);
  const float rough = sum * weight;
  // An infinite sum leaves a NaN, which fmaxf drops.
  return fmaf(fmaxf(fmaf(-rough, divisor, sum), -FLT_MAX), weight, rough);
}

TORCH_OPS_INLINE double reciprocal(double divisor) {
  return 1 / divisor;
}

TORCH_OPS_INLINE double quotient(double sum, double divisor) {
  return sum / divisor;
}

template <class Value>
inline constexpr Value kLowest =
    std::numeric_limits<Value>::has_infinity ? -std::numeric_limits<Value>::infinity()
                                             : std::numeric_limits<Value>::lowest();

// Whether a maximum stays `earlier`. It does in a tie, which shows in the sign of a zero, and a NaN
// is never replaced.
template <class Value>
TORCH_OPS_INLINE bool prevails(Value earlier, Value later) {
  return later <= earlier || earlier != earlier;
}

template <class T>
struct Max {
  using Cell = T;
  using Total = std::conditional_t<sizeof(T) == 1, int32_t, Compute<T>>;
  using Real = float;
  static constexpr int64_t kLongestChain = INT64_MAX;

  TORCH_OPS_INLINE Total identity(int32_t) const { return kLowest<Compute<T>>; }
  TORCH_OPS_INLINE Total lift(T cell, int32_t) const { return static_cast<Total>(cell); }
  TORCH_OPS_INLINE Total merge(Total earlier, Total later) const {
    return prevails(earlier, later) ? earlier : later;
  }
  TORCH_OPS_INLINE T finish(Total best, Real) const { return static_cast<T>(best); }
};

template <class T>
struct ArgMax {
  using Cell = T;
  using Value = typename Max<T>::Total;
  struct Total {
    Value value;
    int32_t offset;
  };
  using Real = float;
  static constexpr int64_t kLongestChain = INT64_MAX;

  Offsets<void> offsets;

  TORCH_OPS_INLINE Total identity(int32_t offset) const { return {kLowest<Compute<T>>, offset}; }
  TORCH_OPS_INLINE Total lift(T cell, int32_t offset) const {
    return {static_cast<Value>(cell), offset};
  }
  TORCH_OPS_INLINE Total merge(Total earlier, Total later) const {
    const bool keeps = prevails(earlier.value, later.value);
    return {keeps ? earlier.value : later.value, keeps ? earlier.offset : later.offset};
  }
  TORCH_OPS_INLINE T finish(Total best, Real) const { return static_cast<T>(best.value); }
};

// Each float32 addition can lose 2^-24 of the sum of magnitudes, and all of them together must lose
// less than 1e-5.
template <class Sum>
inline constexpr int64_t kLongestSum = sizeof(Sum) == 4 ? 160 : INT64_MAX;

template <class T, class Sum = Compute<T>>
struct Mean {
  using Cell = T;
  using Total = Sum;
  using Real = Compute<T>;
  static constexpr int64_t kLongestChain = kLongestSum<Sum>;

  TORCH_OPS_INLINE Total identity(int32_t) const { return 0; }
  TORCH_OPS_INLINE Total lift(T cell, int32_t) const { return static_cast<Real>(cell); }
  TORCH_OPS_INLINE Total merge(Total earlier, Total later) const { return earlier + later; }
  TORCH_OPS_INLINE T finish(Total sum, Real divisor) const {
    return static_cast<T>(quotient(static_cast<Real>(sum), divisor));
  }
};

// The codes equal the CPU's only because the build forbids contraction into fused multiply-adds,
// and approximate division.
template <class T, class Sum>
struct QuantizedMean {
  using Cell = T;
  using Total = Sum;
  using Real = float;
  static constexpr int64_t kLongestChain = INT64_MAX;

  Requantization rule;

  TORCH_OPS_INLINE Total identity(int32_t) const { return 0; }
  TORCH_OPS_INLINE Total lift(T code, int32_t) const { return code - rule.input_zero_point; }
  TORCH_OPS_INLINE Total merge(Total earlier, Total later) const { return earlier + later; }
  TORCH_OPS_INLINE T finish(Total sum, Real divisor) const {
    constexpr float kLowestCode = kLowest<T>;
    const float code = static_cast<float>(sum) * (rule.scale_ratio / divisor) +
                       static_cast<float>(rule.output_zero_point);
    return static_cast<T>(rintf(fminf(fmaxf(code, kLowestCode), kLowestCode + UINT8_MAX)));
  }
};

template <class Reducer>
concept TracksOffsets = requires(Reducer reducer) { reducer.offsets; };

}  // namespace torch_ops::cuda
