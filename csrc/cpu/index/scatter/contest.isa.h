// Maxima and minima for bins that few lookups reach, or that hold values already. The result's own
// elements are the totals. A branch would be mispredicted at most lookups, so there is none.
#pragma once

#include "core/strategy.h"
#include "cpu/index/scatter/in_order.isa.h"
#include "cpu/reduce/elementwise.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// A winner is the row of its lookup. Where the result is started from, its own value wins a tie,
// and leaves `winners` as it was.
template <class Stored>
void contest_in_order(const GatherGeometry& geometry, bool is_minimum, const Stored* updates,
                      const void* indices, Stored* result, int64_t* winners) {
  announce(Strategy::direct);
  const Extreme<Compute<Stored>, VectorMath> rule(is_minimum);
  const auto for_each = [&](bool is_reversed, const auto& find_kept) {
    const auto merge = [=](int64_t to, int64_t from, auto count,
                           int64_t row) TORCH_OPS_LAMBDA_INLINE {
      for_each_vector<kLanes<int64_t>>(
          count, [](int64_t) {},
          [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
            const auto kept = find_kept(result + to + i, updates + from + i, lanes);
            const auto replace = [=]<class V>(void* place, V later) TORCH_OPS_LAMBDA_INLINE {
              store(place, later ^ ((later ^ load<V>(place)) & convert<LaneOf<V>>(kept)));
            };
            replace(result + to + i, load<Vec<IntFor<Stored>, lanes>>(updates + from + i));
            if (winners != nullptr) replace(winners + to + i, splat<Vec<int64_t, lanes>>(row));
          });
    };
    for_each_in_order(geometry, indices, is_reversed, merge);
  };

  if (!geometry.starts_from_result) {
    // Each bin starts from its first lookup.
    const int64_t count = geometry.tables() * geometry.index.bins() * geometry.slice.count();
    fill_in_parallel(result, 0, count * sizeof(Stored));
    if (winners != nullptr) fill_in_parallel(winners, -1, count * sizeof(int64_t));
    for_each(/*is_reversed=*/true, [](const Stored*, const Stored*, auto lanes)
                                       TORCH_OPS_LAMBDA_INLINE { return Vec<int64_t, lanes>{}; });
  }
  for_each(/*is_reversed=*/false,
           [=](const Stored* total, const Stored* update, auto lanes) TORCH_OPS_LAMBDA_INLINE {
             using V = Vec<Compute<Stored>, lanes>;
             return rule.keeps(rule.lift(load_as<V>(total)), rule.lift(load_as<V>(update)));
           });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
