// Which bag each lookup is in.
#pragma once

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_scan.cuh>
#include <optional>

#include "cuda/runtime/launch.h"
#include "cuda/simd/divider.h"
#include "cuda/simd/pack.h"

namespace torch_ops::cuda {

template <class Index>
struct BagFinder {
  Divider<Index> size;  // of each, if there are no bounds
  Index count;          // in a batch entry
  const Index* bounds;  // count + 1 for each batch entry, in lookups of all the entries

  // `places` count through all batch entries, and `lookups` within theirs. One that comes before
  // the first bag gets -1, and one after the last gets `count`.
  template <int N>
  TORCH_OPS_DEVICE Pack<Index, N> find(const Pack<Index, N>& places, const Pack<Index, N>& entries,
                                       Pack<Index, N> lookups) const {
    if (bounds == nullptr) {
      if (size.divisor == 1) return lookups;
#pragma unroll
      for (Index& lookup : lookups.slots) lookup = size.quotient(lookup);
      return lookups;
    }
    Pack<Index, N> bags;
#pragma unroll
    for (Index& bag : bags.slots) bag = -1;
#pragma unroll 1
    for (Index open = count + 2; open > 1; open -= open / 2) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const Index probe = bags[i] + open / 2;
        if (read_only(bounds + (entries[i] * (count + 1) + probe)) <= places[i]) bags[i] = probe;
      }
    }
    return bags;
  }
};

// Each batch entry's bounds lie beyond the last one's, so one running maximum clamps them all.
template <class Index>
struct ClampOffset {
  Divider<Index> per_entry;
  Index lookups;
  const int64_t* offsets;

  TORCH_OPS_INLINE Index operator()(Index place) const {
    return per_entry.quotient(place) * lookups +
           static_cast<Index>(least(greatest(offsets[place], 0), lookups));
  }
};

struct Greater {
  template <class Index>
  TORCH_OPS_INLINE Index operator()(Index a, Index b) const {
    return greater(a, b);
  }
};

// The finder for `count` bags in each batch entry, and the memory behind it.
template <class Index>
class Bags {
 public:
  Bags(int64_t batch, int64_t lookups, int64_t count, const int64_t* offsets)
      : finder{Divider<Index>(greatest(lookups / count, 1)), static_cast<Index>(count), nullptr} {
    if (offsets == nullptr) return;
    const auto size = static_cast<Index>(batch * (count + 1));
    Index* const bounds = bounds_.emplace(size).get();
    const auto clamped = thrust::make_transform_iterator(
        thrust::counting_iterator<Index>(0),
        ClampOffset<Index>{Divider<Index>(count + 1), static_cast<Index>(lookups), offsets});
    with_workspace([&](void* workspace, size_t& bytes) {
      return cub::DeviceScan::InclusiveScan(workspace, bytes, clamped, bounds, Greater(), size,
                                            current_stream());
    });
    finder.bounds = bounds;
  }

  BagFinder<Index> finder;

 private:
  std::optional<Scratch<Index>> bounds_;
};

}  // namespace torch_ops::cuda
