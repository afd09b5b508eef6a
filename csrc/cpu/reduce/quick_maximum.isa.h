// Most of a float maximum's work is for NaNs. These give the same results with less of it.
#pragma once

#include "core/reducers.h"
#include "core/reduction.h"
#include "cpu/reduce/math.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction, class Number = typename Reduction::Number>
concept IsFloatMaximum = std::is_floating_point_v<Number> &&
                         std::same_as<typename Reduction::Rule, Max<Number, VectorMath>>;

// For cells that are known to hold no NaN.
template <IsFloatMaximum Reduction>
struct WithoutNaN : Reduction {
  template <class V>
  TORCH_OPS_INLINE static V merge(V earlier, V later) {
    return later > earlier ? later : earlier;
  }

  template <class V, class Offset>
  TORCH_OPS_INLINE static Pair<V, Offset> merge(Pair<V, Offset> earlier, Pair<V, Offset> later) {
    return {merge(earlier.first, later.first),
            earlier.first < later.first ? later.second : earlier.second};
  }
};

// For a strategy that merges cells one by one into totals that stay in registers.
template <class Reduction>
TORCH_OPS_INLINE Reduction cell_by_cell(const Reduction& reduction) {
  return reduction;
}

#if defined(__AVX2__) && !defined(__AVX512F__)
// Notes NaNs on the side, which saves one operation in three. The second part of a total is a NaN
// if any of its cells is.
struct MaximumBesideNaNs : Reduction<Max<float, VectorMath>> {
  template <class V>
  using Total = Pair<V>;

  template <class V>
  TORCH_OPS_INLINE Pair<V> identity() const {
    return {reducer.identity<V>(), V{}};
  }

  template <class V>
  TORCH_OPS_INLINE static Pair<V> lift(V cell, Offset<V>) {
    return {cell, cell};
  }

  template <class V>
  TORCH_OPS_INLINE static Pair<V> merge(Pair<V> earlier, Pair<V> later) {
    if constexpr (kWidth<V> == 1) {
      return {VectorMath::maximum(earlier.first, later.first), V{}};
    } else {
      return {_mm256_max_ps(later.first, earlier.first),
              _mm256_cmp_ps(earlier.second, later.second, _CMP_UNORD_Q)};
    }
  }

  // After a merge, the second part is all ones or zero.
  template <class V>
  TORCH_OPS_INLINE static V finish(Pair<V> total, V) {
    return reinterpret<V>(reinterpret<Offset<V>>(total.first) |
                          reinterpret<Offset<V>>(total.second));
  }
};

TORCH_OPS_INLINE MaximumBesideNaNs cell_by_cell(const Reduction<Max<float, VectorMath>>& maximum) {
  return {maximum};
}
#endif

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
