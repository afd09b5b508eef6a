// Maxima and minima for bins that few lookups reach, or that hold values already. The result's own
// elements are the totals. A branch would be mispredicted at most lookups, so there is none.
#pragma once

#include "core/strategy.h"
#include "cpu/index/scatter/in_order.isa.h"
#include "cpu/reduce/elementwise.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Where the result is started from, its own value wins a tie, and leaves `winners` as it was.
template <class Stored>
void contest_in_order(const GatherGeometry& geometry, bool is_minimum, const Stored* updates,
                      const void* indices, Stored* result, int64_t* winners) {
  announce(Strategy::direct);
  const Extreme<Compute<Stored>, VectorMath> rule(is_minimum);
  const int64_t columns = geometry.index.columns;
  const int64_t if_empty = geometry.starts_from_result ? 0 : -1;  // all ones if a bin can be
  const auto prepare = [=](int64_t to) TORCH_OPS_LAMBDA_INLINE {
    prefetch(result + to);
    if (winners != nullptr) prefetch(winners + to);
  };

  if (!geometry.starts_from_result) {
    const int64_t count = geometry.tables() * geometry.index.bins() * geometry.slice.count();
    fill_in_parallel(result, 0, count * int64_t{sizeof(Stored)});
    if (winners != nullptr) {
      fill_in_parallel(winners, -1, count * int64_t{sizeof(int64_t)});
    } else {  // an empty bin cannot be recognised, so each starts from its first lookup
      for_each_in_order(geometry, indices, {.is_reversed = true}, prepare,
                        [=](int64_t to, int64_t from, auto run, int64_t) TORCH_OPS_LAMBDA_INLINE {
                          std::memcpy(result + to, updates + from, run * sizeof(Stored));
                        });
    }
  }

  const auto merge = [=](int64_t to, int64_t from, auto run, int64_t row) TORCH_OPS_LAMBDA_INLINE {
    if (columns > 1) [[unlikely]] {
      asm("");  // which keeps this a branch
      row /= columns;
    }
    const auto merge_vector = [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
      using V = Vec<Compute<Stored>, lanes>;
      using Word = Vec<IntFor<Stored>, lanes>;
      using Rows = Vec<int64_t, lanes>;
      const auto choose = [](auto mask, auto yes, auto no)
                              TORCH_OPS_LAMBDA_INLINE { return no ^ ((no ^ yes) & mask); };
      Stored* const total = result + to + i;
      const Stored* const update = updates + from + i;
      Rows kept =
          convert<int64_t>(rule.keeps(rule.lift(load_as<V>(total)), rule.lift(load_as<V>(update))));
      if (winners != nullptr) {
        const Rows earlier = load<Rows>(winners + to + i);
        kept &= ~(earlier >> 63 & if_empty);
        store(winners + to + i, choose(kept, earlier, splat<Rows>(row)));
      }
      store(total, choose(convert<IntFor<Stored>>(kept), load<Word>(total), load<Word>(update)));
    };
    for_each_vector<kLanes<int64_t>>(run, merge_vector);
  };
  for_each_in_order(geometry, indices, {}, prepare, merge);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
