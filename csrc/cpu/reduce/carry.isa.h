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

// The carries of up to kMost evenly spaced totals in memory, whose chains grow together.
template <class Reduction, class V, int kMost>
class Carries {
  using Total = typename Reduction::template Total<V>;

 public:
  TORCH_OPS_INLINE Carries(Total* totals, int64_t count, int64_t step)
      : totals_(totals), count_(count), step_(step) {}

  // Each total has had `merges` more, and will have at most `next` before the next call.
  TORCH_OPS_INLINE void count(const Reduction& reduction, int64_t merges, int64_t next) {
    chain_ += merges;
    if (!Reduction::kDrifts || chain_ + next <= kShortChain) [[likely]]
      return;
    for (int64_t i = 0; i < count_; ++i) {
      if (!is_started_) carries_[i].start(reduction);
      carries_[i].take(reduction, totals_[i * step_]);
    }
    chain_ = 0;
    is_started_ = true;
  }

  TORCH_OPS_INLINE void settle(const Reduction& reduction) const {
    for (int64_t i = 0; is_started_ && i < count_; ++i)
      carries_[i].settle(reduction, totals_[i * step_]);
  }

 private:
  Total* totals_;
  int64_t count_, step_, chain_ = 0;
  bool is_started_ = false;
  Carry<Reduction, V> carries_[kMost];
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
