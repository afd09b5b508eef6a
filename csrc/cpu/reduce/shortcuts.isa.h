// Stand-ins for particular reductions, which give the same results with less work. Each is chosen
// by its exact type, so no other reducer can be mistaken for one.
#pragma once

#include "core/reducers.h"
#include "core/reduction.h"
#include "cpu/reduce/math.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction, class Number = typename Reduction::Number>
concept IsFloatMaximum = std::is_floating_point_v<Number> &&
                         std::same_as<typename Reduction::Rule, Max<Number, VectorMath>>;

// Most of a float maximum's work is for NaNs. This is for cells that are known to hold no NaN.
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

// What such a total starts from, given how many cells will follow.
template <class V, class Reduction>
TORCH_OPS_INLINE auto opening(const Reduction& reduction, int64_t) {
  return reduction.template identity<V>();
}

// Takes the zero point off once for all the codes, instead of once for each.
struct UncentredCodes : Reduction<QuantizedMean<int16_t, int16_t, VectorMath>> {
  template <class V>
  TORCH_OPS_INLINE static V lift(V code, Offset<V>) {
    return code;
  }
};

TORCH_OPS_INLINE UncentredCodes cell_by_cell(const Reduction<UncentredCodes::Rule>& mean) {
  return {mean};
}

template <class V>
TORCH_OPS_INLINE V opening(const UncentredCodes& mean, int64_t cells) {
  return splat<V>(static_cast<int16_t>(-cells * mean.reducer.lift.zero_point));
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
    return {_mm256_max_ps(later.first, earlier.first),
            _mm256_cmp_ps(earlier.second, later.second, _CMP_UNORD_Q)};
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
