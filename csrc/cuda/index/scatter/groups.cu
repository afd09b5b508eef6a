#include <cub/block/block_radix_sort.cuh>

#include "cuda/index/bags/bags.h"
#include "cuda/index/indices.h"
#include "cuda/index/scatter/groups.h"
#include "cuda/index/scatter/radix_sort.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {
namespace {

// Turns lookups into keys and origins.
template <class Index>
struct Labeller {
  Indices<Index> indices;  // with strides in bins
  BagFinder<Index> bags;
  Divider<Index> lookups;
  Index bins, count, last_key;

  Labeller(const Extents& extents, const IndexRule& rule, const void* data,
           const BagFinder<Index>& bags)
      : indices{rule.in_bins(), data},
        bags(bags),
        lookups(extents.lookups),
        bins(static_cast<Index>(extents.bins)),
        count(static_cast<Index>(extents.all_lookups())),
        last_key(static_cast<Index>(extents.last_key())) {}

  // N lookups, `step` apart. Those from `end` on miss, in the batch entry before it.
  template <int N, class Key, class Origin>
  TORCH_OPS_DEVICE void label(Index first, Index step, Index end, Key (&keys)[N],
                              Origin (&origins)[N]) const {
    Pack<Index, N> places, entries, within;
#pragma unroll
    for (int i = 0; i < N; ++i) places[i] = lesser(first + i * step, end - 1);
    const Pack<Index, N> found = indices.locate(places);
#pragma unroll
    for (int i = 0; i < N; ++i) within[i] = peel(entries[i] = places[i], lookups);
    const Pack<Index, N> bag = bags.find(places, entries, within);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const bool misses = found[i] == IndexRule::kNowhere || !is_within(bag[i], bags.count) ||
                          first + i * step >= end;
      keys[i] = entries[i] * (bins + 1) + (misses ? bins : found[i]);
      origins[i] = misses ? 0 : bag[i];
    }
  }
};

template <class Index>
Labels<Index> labels_of(const LabelledLookups<Index>& lookups) {
  return {lookups.keys.get(), lookups.origins.get()};
}

// A block sorts a *chunk*: as many whole batch entries as it can hold.
template <int kThreadCount, int kItems>
struct SortChunks {
  static constexpr int kThreads = kThreadCount;
  static constexpr int kResidentBlocks = kItems > 8 ? 1 : 6;
  static constexpr int kCapacity = kThreads * kItems;
  using Sort = cub::BlockRadixSort<uint32_t, kThreads, kItems, uint16_t, /*RadixBits=*/5>;

  union Storage {
    typename Sort::TempStorage sort;
    uint32_t keys[kCapacity + kCapacity / kWarpThreads];
  };

  Labeller<int32_t> labeller;
  int32_t chunk_lookups, chunk_keys, key_bits, padded_count;
  bool keeps_order;
  Labels<int32_t> sorted;

  static void run(const Extents& extents, const Labeller<int32_t>& labeller, bool keeps_order,
                  const LabelledLookups<int32_t>& sorted) {
    const int64_t entries = least(kCapacity / extents.lookups, extents.batch);
    const int64_t keys = entries * extents.keys_per_entry();
    launch_blocks(ceil_div(extents.batch, entries),
                  SortChunks{.labeller = labeller,
                             .chunk_lookups = static_cast<int32_t>(entries * extents.lookups),
                             .chunk_keys = static_cast<int32_t>(keys),
                             .key_bits = bits_for(keys - 1),
                             .padded_count = static_cast<int32_t>(sorted.padded_count),
                             .keeps_order = keeps_order,
                             .sorted = labels_of(sorted)});
  }

  TORCH_OPS_DEVICE void operator()(int32_t chunk) const {
    __shared__ Storage storage;
    const int32_t start = chunk * chunk_lookups, first_key = chunk * chunk_keys;
    const int32_t end = lesser(start + chunk_lookups, labeller.count);

    // The sort is stable for a thread's own items first, but loads a block apart are quicker.
    int32_t first = this_thread() * (keeps_order ? kItems : 1), step = keeps_order ? 1 : kThreads;
    uint32_t keys[kItems];
    uint16_t origins[kItems];
    labeller.label(start + first, step, end, keys, origins);
#pragma unroll
    for (uint32_t& key : keys) key -= first_key;
    if (are_out_of_order(keys, first, step, storage)) {
      Sort(storage.sort).SortBlockedToStriped(keys, origins, /*begin_bit=*/0, key_bits);
      first = this_thread();
      step = kThreads;
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int32_t place = start + first + i * step;
      if (place < end) sorted.put(place, first_key + keys[i], origins[i]);
    }
    const int32_t padding = labeller.count + this_thread();
    if (chunk == 0 && padding < padded_count) sorted.put(padding, labeller.last_key, 0);
  }

 private:
  // A thread's own keys nearly always tell. Only if none falls do neighbours compare theirs.
  TORCH_OPS_DEVICE static bool are_out_of_order(const uint32_t (&keys)[kItems], uint32_t first,
                                                uint32_t step, Storage& storage) {
    bool falls = false;
#pragma unroll
    for (int i = 1; i < kItems; ++i) falls |= keys[i - 1] > keys[i];
    if (__syncthreads_or(falls)) return true;
    // Skipping a word in each row keeps a warp's words in different banks.
    const auto key_at = [&](uint32_t place) -> uint32_t& {
      return storage.keys[place + place / kWarpThreads];
    };
#pragma unroll
    for (int i = 0; i < kItems; ++i) key_at(first + i * step) = keys[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      falls |= keys[i] > key_at(lesser(first + i * step + 1, kCapacity - 1));
    return __syncthreads_or(falls);
  }
};

using SortSmallChunks = SortChunks<128, 8>;
using SortLargeChunks = SortChunks<512, 16>;

// A lookup outside every bag joins the nearest, to be skipped there.
template <class Index>
struct ListBags {
  Indices<Index> indices;  // with strides in origins
  BagFinder<Index> bags;
  Divider<Index> lookups;
  Labels<Index> listed;

  TORCH_OPS_DEVICE void operator()(Index place) const {
    const Index origin = indices.locate(Pack<Index, 1>{place})[0];
    Index entry = place;
    const Index lookup = peel(entry, lookups);
    const Index bag = bags.template find<1>({place}, {entry}, {lookup})[0];
    listed.put(place, entry * (bags.count + 1) + lesser(greater(bag, 0), bags.count - 1),
               is_within(bag, bags.count) ? origin : IndexRule::kNowhere);
  }
};

}  // namespace

template <class Index>
void sort_lookups(const Extents& extents, const IndexRule& rule, const void* indices,
                  const int64_t* bag_offsets, bool keeps_order,
                  const LabelledLookups<Index>& sorted) {
  const PreparedBags<Index> bags(extents.batch, extents.lookups, extents.origins, bag_offsets);
  const Labeller<Index> labeller(extents, rule, indices, bags.finder);
  if constexpr (std::is_same_v<Index, int32_t>) {
    const bool is_short = extents.lookups <= SortLargeChunks::kCapacity &&
                          extents.origins <= 1 << 16;  // a chunk's are sorted in 16 bits
    // Forcing the general scatter forces the general sort too.
    if (is_short && !takes(Strategy::sorted, /*is_best=*/false)) {
      const bool is_small = extents.lookups <= SortSmallChunks::kCapacity;
      return (is_small ? SortSmallChunks::run : SortLargeChunks::run)(extents, labeller,
                                                                      keeps_order, sorted);
    }
  }
  radix_sort(labeller, sorted.padded_count, labels_of(sorted));
}

template <class Index>
void list_bags(const Extents& extents, const IndexRule& rule, const void* indices,
               const int64_t* bag_offsets, const LabelledLookups<Index>& listed) {
  const PreparedBags<Index> bags(extents.batch, extents.lookups, extents.bins, bag_offsets);
  launch(extents.all_lookups(), ListBags<Index>{{rule.in_bins(), indices},
                                                bags.finder,
                                                Divider<Index>(extents.lookups),
                                                labels_of(listed)});
}

template void sort_lookups(const Extents&, const IndexRule&, const void*, const int64_t*, bool,
                           const LabelledLookups<int32_t>&);
template void sort_lookups(const Extents&, const IndexRule&, const void*, const int64_t*, bool,
                           const LabelledLookups<int64_t>&);
template void list_bags(const Extents&, const IndexRule&, const void*, const int64_t*,
                        const LabelledLookups<int32_t>&);
template void list_bags(const Extents&, const IndexRule&, const void*, const int64_t*,
                        const LabelledLookups<int64_t>&);

}  // namespace torch_ops::cuda
