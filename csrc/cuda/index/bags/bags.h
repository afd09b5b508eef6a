// Which bag each lookup is in.
#pragma once

#include <cub/block/block_scan.cuh>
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

// Each batch entry's bounds lie beyond the last one's, so one running maximum clamps them all. A
// block takes a tile of bag offsets. If there are several, a first launch finds each one's maximum.
template <class Index>
struct ClampOffsets {
  static constexpr int kItems = 8, kTile = kItems * kBlockThreads;
  using Scan = cub::BlockScan<Index, kBlockThreads, cub::BLOCK_SCAN_WARP_SCANS>;

  Divider<Index> per_entry;
  Index lookups, count;
  const int64_t* bag_offsets;
  Index* maxima;
  Index* bounds;  // null in the first launch

  TORCH_OPS_DEVICE void operator()(int32_t tile) const {
    __shared__ typename Scan::TempStorage storage;
    const Index first = Index{tile} * kTile + this_thread() * kItems;
    Index items[kItems], earlier = 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const Index place = lesser(first + i, count - 1);
      items[i] = per_entry.quotient(place) * lookups +
                 static_cast<Index>(least(greatest(read_only(bag_offsets + place), 0), lookups));
    }
#pragma unroll 1
    for (int32_t i = this_thread(); bounds != nullptr && i < tile; i += kBlockThreads)
      earlier = greater(earlier, maxima[i]);
    const auto maximum = [](Index a, Index b) { return greater(a, b); };
    Index of_earlier_tiles, of_this_tile;
    Scan(storage).InclusiveScan(earlier, earlier, maximum, of_earlier_tiles);
    __syncthreads();
    Scan(storage).InclusiveScan(items, items, maximum, of_this_tile);
    if (bounds == nullptr) {
      if (this_thread() == 0) maxima[tile] = of_this_tile;
      return;
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (first + i < count) bounds[first + i] = greater(items[i], of_earlier_tiles);
    }
  }
};

// The finder for `count` bags in each batch entry, and the memory behind it.
template <class Index>
class PreparedBags {
 public:
  PreparedBags(int64_t batch, int64_t lookups, int64_t count, const int64_t* bag_offsets)
      : finder{Divider<Index>(greatest(lookups / count, 1)), static_cast<Index>(count), nullptr} {
    if (bag_offsets == nullptr) return;
    using Clamp = ClampOffsets<Index>;
    const int64_t size = batch * (count + 1), tiles = ceil_div(size, Clamp::kTile);
    Index* const bounds = bounds_.emplace(size + tiles).get();
    Clamp clamp{.per_entry = Divider<Index>(count + 1),
                .lookups = static_cast<Index>(lookups),
                .count = static_cast<Index>(size),
                .bag_offsets = bag_offsets,
                .maxima = bounds + size,
                .bounds = nullptr};
    launch_blocks(tiles - 1, clamp);
    clamp.bounds = bounds;
    launch_blocks(tiles, clamp);
    finder.bounds = bounds;
  }

  BagFinder<Index> finder;

 private:
  std::optional<Scratch<Index>> bounds_;
};

}  // namespace torch_ops::cuda
