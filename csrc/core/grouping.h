// When the CPU sorts a scatter's lookups into groups, for a sum or a mean.
#pragma once

#include "core/gather_geometry.h"

namespace torch_ops {

// Narrower slices take less time to add than to sort.
inline constexpr int64_t kWideSlice = 16;

// Lookups that are in order need no sort. A sample of the first ones tells whether they may be.
inline constexpr int64_t kOrderSample = 64;

__attribute__((always_inline)) inline bool is_worth_grouping(const GatherGeometry& geometry,
                                                             const void* indices, bool is_mean) {
  const int64_t slice = geometry.slice.count(), bins = geometry.index.bins();
  if (slice >= kWideSlice) return true;
  // Without groups, a mean needs a count for every bin.
  if (is_mean && bins > 4 * geometry.lookups) return true;
  if (slice == 1 && !is_mean) return false;

  // A group has a fixed cost in each table, which only a run of some length repays.
  const int64_t shortest_run = slice > 1 ? 2 : 8 * geometry.outer.count();
  bool are_in_order = geometry.index.is_plain() && geometry.index.columns == 1 &&
                      geometry.bags == GatherGeometry::kNoBags &&
                      geometry.lookups >= greatest(kOrderSample, shortest_run * bins);
  const auto* const list = static_cast<const int64_t*>(indices);
  for (int64_t i = 1; i < kOrderSample && are_in_order; ++i) are_in_order = list[i - 1] <= list[i];
  return are_in_order;
}

}  // namespace torch_ops
