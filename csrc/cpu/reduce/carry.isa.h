#pragma once

#include "cpu/reduce/short_chain.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Makes a long float32 sum out of short ones, whose totals it keeps in float64. The inner loop
// stays as it is. Without kIsNeeded, it is nothing at all.
template <class V, bool kIsNeeded = true>
class Carry {
 public:
  // Call at least every kShortSum terms.
  TORCH_OPS_INLINE void take(V& total) {
    carried_ += convert<double>(total);
    total = V{};
  }

  // Makes `total` the whole sum, and starts afresh.
  TORCH_OPS_INLINE void settle(V& total) {
    total = convert<float>(carried_ + convert<double>(total));
    carried_ = Wide{};
  }

 private:
  using Wide = Vec<double, kWidth<V>>;
  Wide carried_{};
};

template <class V>
class Carry<V, false> {
 public:
  TORCH_OPS_INLINE void take(V&) {}
  TORCH_OPS_INLINE void settle(V&) {}
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
