// A sum in which no two lookups name one bin has nothing to add up, and so nothing to sort.
#pragma once

#include "cuda/index/indices.h"
#include "cuda/index/scatter/groups.h"
#include "cuda/runtime/launch.h"
#include "cuda/simd/elements.h"

namespace torch_ops::cuda {

template <class T, class Index>
struct PlaceDistinct {
  static constexpr int kItems = 4;  // to a thread, a block apart

  Indices<Index> indices;  // with strides in bins
  Divider<Index> slice, lookups, outer;
  Index bins, count;
  const T* updates;
  T* result;

  static void run(const GatherGeometry& geometry, const T* updates, const void* indices,
                  T* result) {
    const Extents extents = Extents::of_scatter(geometry);
    const int64_t count = extents.all_lookups() * extents.outer * extents.slice;
    fill_bytes(result, 0, extents.results() * sizeof(T));
    launch_blocks(ceil_div(count, kItems * kBlockThreads),
                  PlaceDistinct{.indices = {geometry.index.in_bins(), indices},
                                .slice = Divider<Index>(extents.slice),
                                .lookups = Divider<Index>(greatest(extents.lookups, 1)),
                                .outer = Divider<Index>(extents.outer),
                                .bins = static_cast<Index>(extents.bins),
                                .count = static_cast<Index>(count),
                                .updates = updates,
                                .result = result});
  }

  TORCH_OPS_DEVICE void operator()(Index block) const {
    const Index first = block * kItems * kBlockThreads + this_thread();
    Pack<Index, kItems> places, starts;
    T values[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      Index table = lesser(first + i * kBlockThreads, count - 1);
      values[i] = read_only(updates + table);
      const Index element = peel(table, slice), lookup = peel(table, lookups);
      places[i] = outer.quotient(table) * lookups.divisor + lookup;
      starts[i] = table * bins * slice.divisor + element;
    }
    const Pack<Index, kItems> found = indices.locate(places);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      // As in any sum, -0 becomes 0.
      if (found[i] != IndexRule::kNowhere)
        result[starts[i] + found[i] * slice.divisor] = T(Compute<T>(values[i]) + 0);
    }
  }
};

}  // namespace torch_ops::cuda
