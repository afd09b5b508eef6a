// The last step of a mean whose sums and counts were found apart.
#pragma once

#include "core/gather_geometry.h"
#include "cpu/reduce/elementwise.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// For neighbouring bins, each with `slice` sums. A bin that has no lookup is divided by 1.
template <class Number, class Stored>
__attribute__((noinline)) void divide_run(const GatherGeometry& geometry, const Number* sums,
                                          const int32_t* counts, int64_t bins, Stored* result) {
  constexpr int64_t kBlock = 512;
  const auto mean = averaging<Number>(geometry.mean_rounds_down);
  const bool starts_from_result = geometry.starts_from_result;
  const auto divide = [&](int64_t first, int64_t count,
                          const int32_t* divisors) TORCH_OPS_LAMBDA_INLINE {
    for_each_vector<kLanes<Number>>(count, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
      using V = Vec<Number, lanes>;
      V sum = load<V>(sums + first + i);
      if (starts_from_result) sum = mean.merge(load_as<V>(result + first + i), sum);
      const V divisor = load_as<V>(divisors + i);
      store_as(result + first + i, mean.finish(sum, divisor > 0 ? divisor : splat<V>(1)));
    });
  };

  // A count is repeated for each element of its slice, so that whole vectors are divided.
  const int64_t slice = geometry.slice.count(), together = ceil_div(kBlock, slice);
  const Scratch<int32_t> repeated(slice > 1 ? together * slice + kLanes<int32_t> : 0);
  for (int64_t first = 0; first < bins; first += together) {
    const int64_t count = least(together, bins - first);
    for (int64_t bin = 0; slice > 1 && bin < count; ++bin) {
      for (int64_t i = 0; i < slice; i += kLanes<int32_t>)
        store(repeated.data() + bin * slice + i, splat<Vec<int32_t>>(counts[first + bin]));
    }
    divide(first * slice, count * slice, slice > 1 ? repeated.data() : counts + first);
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
