// The GPU's arithmetic for reducers. core/reducers.h says what each function of Math means.
#pragma once

#include <cfloat>
#include <cmath>

#include "cuda/simd/intrinsics.h"

namespace torch_ops::cuda {

// Each float32 addition can lose 2^-24 of the sum of magnitudes, and all of them together must lose
// less than 1e-5. So no more merges than this may lead from a cell to a float32 result.
inline constexpr int64_t kLongestChain = 160;

// One step of Newton's method makes these as good as a division, at a third of its cost.
TORCH_OPS_INLINE float reciprocal(float divisor) {
  const float rough = rough_reciprocal(divisor);
  return fmaf(fmaf(-divisor, rough, 1), rough, rough);
}

TORCH_OPS_INLINE double reciprocal(double divisor) {
  return 1 / divisor;
}

struct ScalarMath {
  template <class Number>
  using One = Number;
  template <class V>
  using Offset = int32_t;

  template <class V, class Number>
  TORCH_OPS_INLINE static V constant(Number number) {
    return number;
  }

  template <class V>
  TORCH_OPS_INLINE static V select(bool mask, V yes, V no) {
    return mask ? yes : no;
  }

  template <class V>
  TORCH_OPS_INLINE static bool keeps_maximum(V earlier, V later) {
    return later <= earlier || earlier != earlier;
  }

  template <class V>
  TORCH_OPS_INLINE static V maximum(V earlier, V later) {
    return keeps_maximum(earlier, later) ? earlier : later;
  }

  template <class V>
  TORCH_OPS_DEVICE static V exclusive_or(V value, V key) {
    using Word = std::conditional_t<sizeof(V) == 8, uint64_t, uint32_t>;
    return same_bits<V>(same_bits<Word>(value) ^ same_bits<Word>(key));
  }

  template <class V>
  TORCH_OPS_INLINE static V plus(V a, V b) {
    return a + b;
  }

  template <class V>
  TORCH_OPS_DEVICE static V power_of_two(V rounded) {
    using Word = std::conditional_t<sizeof(V) == 8, uint64_t, uint32_t>;
    constexpr int kFractionBits = (sizeof(V) == 8 ? DBL_MANT_DIG : FLT_MANT_DIG) - 1;
    return same_bits<V>((same_bits<Word>(rounded) << kFractionBits) + same_bits<Word>(V{1}));
  }

  TORCH_OPS_INLINE static float clamp(float value, float lowest, float highest) {
    return fminf(fmaxf(value, lowest), highest);
  }

  template <class V>
  TORCH_OPS_INLINE static V quotient(V exact_sum, float divisor) {
    const auto sum = static_cast<float>(exact_sum);
    const float weight = reciprocal(divisor);
    const float rough = sum * weight;
    // An infinite sum leaves a NaN, which fmaxf drops.
    return fmaf(fmaxf(fmaf(-rough, divisor, sum), -FLT_MAX), weight, rough);
  }

  TORCH_OPS_INLINE static double quotient(double sum, double divisor) { return sum / divisor; }

  template <class Formula, class V>
  TORCH_OPS_INLINE static V rounded(const Formula& formula, V sum, float divisor) {
    return static_cast<int32_t>(rintf(formula(static_cast<float>(sum), divisor)));
  }
};

// For offsets that count through a whole tensor.
template <class Index>
struct IndexingMath : ScalarMath {
  template <class V>
  using Offset = Index;
};

}  // namespace torch_ops::cuda
