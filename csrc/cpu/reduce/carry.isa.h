#pragma once

#include "core/reducer.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/simd/convert.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Makes a long float32 chain out of short ones, whose totals it merges in float64. The inner loop
// stays as it is. Without kIsNeeded, it is nothing at all.
template <class Reduction, class V, bool kIsNeeded = Reduction::kDrifts>
class Carry {
  using Total = typename Reduction::template Total<V>;
  using Wide = Vec<double, kWidth<V>>;

 public:
  TORCH_OPS_INLINE void start(const Reduction& reduction) {
    carried_ = reduction.template identity<Wide>();
  }

  // Call at least every kShortChain cells.
  TORCH_OPS_INLINE void take(const Reduction& reduction, Total& total) {
    carried_ = reduction.merge(carried_, converted<double>(total));
    total = reduction.template identity<V>();
  }

  // Makes `total` that of all the cells.
  TORCH_OPS_INLINE void settle(const Reduction& reduction, Total& total) const {
    total = converted<float>(reduction.merge(carried_, converted<double>(total)));
  }

 private:
  template <class Number, class Any>
  TORCH_OPS_INLINE static auto converted(Any total) {
    return map_parts([](auto part) TORCH_OPS_LAMBDA_INLINE { return convert<Number>(part); },
                     total);
  }

  typename Reduction::template Total<Wide> carried_;
};

template <class Reduction, class V>
class Carry<Reduction, V, false> {
  using Total = typename Reduction::template Total<V>;

 public:
  TORCH_OPS_INLINE void start(const Reduction&) {}
  TORCH_OPS_INLINE void take(const Reduction&, Total&) {}
  TORCH_OPS_INLINE void settle(const Reduction&, Total&) const {}
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
