#pragma once

#include "core/reducers.h"
#include "core/reduction.h"
#include "cpu/reduce/math.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// What every adjoint does with the gradients that reach a cell.
template <class Number>
using Summation = Reduction<Sum<Number, VectorMath>>;

// It rounds towards zero, or else down.
struct IntegerMean : Addition<int64_t, VectorMath> {
  using Divisor = int64_t;

  struct Divide {
    bool rounds_down;

    template <class V>
    TORCH_OPS_INLINE V operator()(V sum, V divisor) const {
      constexpr int64_t kExact = int64_t{1} << 52;  // below it, the quicker float64 rounds alike
      const bool has_large = is_any_set((sum >= kExact) | (sum <= -kExact));
      const V quotient = has_large
                             ? sum / divisor
                             : convert<int64_t>(convert<double>(sum) / convert<double>(divisor));
      return rounds_down ? quotient + (quotient * divisor > sum) : quotient;
    }
  };

  Unchanged lift;
  Divide finish;
};

// Of totals that are Numbers.
template <class Number>
TORCH_OPS_INLINE auto averaging(bool rounds_down) {
  if constexpr (std::is_integral_v<Number>) {
    return Reduction<IntegerMean>{{{}, {}, {rounds_down}}};
  } else {
    return Reduction<Mean<Number, VectorMath>>();
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
