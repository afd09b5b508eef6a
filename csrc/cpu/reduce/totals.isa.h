// Totals in memory.
#pragma once

#include "core/reducer.h"
#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// An array of totals, kept as an array of each part so that a vector of them loads whole.
template <class Reduction, class Number = typename Reduction::Number>
struct Totals {
  template <int N>
  using Total = typename Reduction::template Total<Vec<Number, N>>;
  using Second = std::conditional_t<Reduction::kTracksOffsets, IntFor<Number>, Number>;
  static constexpr bool kHasSeconds = kIsPair<Total<1>>;

  Number* firsts;
  Second* seconds = nullptr;

  TORCH_OPS_INLINE Totals from(int64_t at) const {
    return {firsts + at, kHasSeconds ? seconds + at : nullptr};
  }

  template <int N = kLanes<Number>>
  TORCH_OPS_INLINE Total<N> get(int64_t at) const {
    if constexpr (kHasSeconds) {
      return {load<Vec<Number, N>>(firsts + at), load<Vec<Second, N>>(seconds + at)};
    } else {
      return load<Vec<Number, N>>(firsts + at);
    }
  }

  template <class Any>
  TORCH_OPS_INLINE void set(int64_t at, Any total) const {
    if constexpr (kHasSeconds) {
      store(firsts + at, total.first);
      store(seconds + at, total.second);
    } else {
      store(firsts + at, total);
    }
  }

  template <class Any>
  TORCH_OPS_INLINE void set_first(int64_t at, Any total, int64_t count) const {
    if constexpr (kHasSeconds) {
      store_first(firsts + at, total.first, count);
      store_first(seconds + at, total.second, count);
    } else {
      store_first(firsts + at, total, count);
    }
  }
};

// The memory for them.
template <class Reduction, class Number = typename Reduction::Number>
class ScratchTotals {
  using View = Totals<Reduction, Number>;

 public:
  template <class... Fill>
  explicit ScratchTotals(int64_t size, Fill... fill)
      : firsts_(size, fill...), seconds_(View::kHasSeconds ? size : 0, fill...) {}

  TORCH_OPS_INLINE View view() const { return {firsts_.data(), seconds_.data()}; }

 private:
  Scratch<Number> firsts_;
  Scratch<typename View::Second> seconds_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
