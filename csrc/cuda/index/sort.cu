#include <algorithm>
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_radix_sort.cuh>

#include "cuda/index/bags.h"
#include "cuda/index/indices.h"
#include "cuda/index/sort.h"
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
struct Labels {
  Index *keys, *origins;

  explicit Labels(const LabelledLookups<Index>& lookups)
      : keys(lookups.keys.get()), origins(lookups.origins.get()) {}

  TORCH_OPS_DEVICE void put(Index place, Index key, Index origin) const {
    keys[place] = key;
    origins[place] = origin;
  }
};

// A block sorts a *chunk*: as many whole batch entries as it can hold, or else a part of one.
template <int kThreadCount, int kItems>
struct SortChunks {
  static constexpr int kThreads = kThreadCount;
  static constexpr int kResidentBlocks = kItems > 8 ? 1 : 6;
  static constexpr int kCapacity = kThreads * kItems;
  using Sort = cub::BlockRadixSort<uint32_t, kThreads, kItems, uint16_t, /*RadixBits=*/5>;

  Labeller<int32_t> labeller;
  Divider<int32_t> chunks;  // in a *group*, which is one chunk or one batch entry
  int32_t group_lookups, group_keys, key_bits, padded_count;
  bool keeps_order;
  Labels<int32_t> sorted;

  static void run(const Extents& extents, const Labeller<int32_t>& labeller, bool keeps_order,
                  const LabelledLookups<int32_t>& sorted) {
    const int64_t entries = std::clamp<int64_t>(kCapacity / extents.lookups, 1, extents.batch);
    const int64_t chunks = ceil_div(extents.lookups, kCapacity);
    const int64_t keys = entries * extents.keys_per_entry();
    launch_blocks(ceil_div(extents.batch, entries) * chunks,
                  SortChunks{.labeller = labeller,
                             .chunks = Divider<int32_t>(chunks),
                             .group_lookups = static_cast<int32_t>(entries * extents.lookups),
                             .group_keys = static_cast<int32_t>(keys),
                             .key_bits = bits_for(keys - 1),
                             .padded_count = static_cast<int32_t>(sorted.padded_count),
                             .keeps_order = keeps_order,
                             .sorted = Labels(sorted)});
  }

  TORCH_OPS_DEVICE void operator()(int32_t block) const {
    __shared__ typename Sort::TempStorage storage;
    int32_t group = block;
    const int32_t chunk = peel(group, chunks);
    const int32_t first = group * group_lookups + chunk * kCapacity + this_thread();
    const int32_t end = lesser((group + 1) * group_lookups, labeller.count);
    const int32_t first_key = group * group_keys;

    uint32_t keys[kItems];
    uint16_t origins[kItems];
    // The sort is stable for a thread's own items first, but loads a block apart are quicker.
    labeller.label(keeps_order ? first + this_thread() * (kItems - 1) : first,
                   keeps_order ? 1 : kThreads, end, keys, origins);
#pragma unroll
    for (uint32_t& key : keys) key -= first_key;
    Sort(storage).SortBlockedToStriped(keys, origins, /*begin_bit=*/0, key_bits);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int32_t place = first + i * kThreads;
      if (place < end) sorted.put(place, first_key + keys[i], origins[i]);
    }
    const int32_t padding = labeller.count + this_thread();
    if (block == 0 && padding < padded_count) sorted.put(padding, labeller.last_key, 0);
  }
};

using SortSmallChunks = SortChunks<128, 8>;
using SortLargeChunks = SortChunks<512, 16>;

// Merges each batch entry's chunks in one launch, where a sort across blocks takes about ten. A
// lookup's place is the number that come before it, which it finds by searching all chunks at once.
struct MergeChunks {
  static constexpr int kChunk = SortLargeChunks::kCapacity, kMostChunks = 8;

  Divider<int32_t> lookups;
  int32_t count;
  Labels<int32_t> chunked, sorted;

  // Searching is more work than sorting, so it is only for a GPU that would be partly idle.
  static bool pays(const Extents& extents) {
    return extents.lookups <= kChunk * kMostChunks && extents.all_lookups() <= kResidentThreads;
  }

  TORCH_OPS_DEVICE void operator()(int32_t place) const {
    const int32_t key = read_only(chunked.keys + place),
                  origin = read_only(chunked.origins + place);
    if (place >= count) return sorted.put(place, key, origin);
    const int32_t size = lookups.divisor, start = lookups.quotient(place) * size;

    int32_t earlier[kMostChunks] = {};
#pragma unroll 1
    for (int32_t step = kChunk; step > 0; step /= 2) {
#pragma unroll
      for (int chunk = 0; chunk < kMostChunks; ++chunk) {
        const int32_t probe = chunk * kChunk + earlier[chunk] + step - 1;
        const int32_t other = read_only(chunked.keys + (start + lesser(probe, size - 1)));
        const bool comes_before = other < key || (other == key && start + probe < place);
        if (probe < lesser((chunk + 1) * kChunk, size) && comes_before) earlier[chunk] += step;
      }
    }
    int32_t merged = start;
#pragma unroll
    for (const int32_t some : earlier) merged += some;
    sorted.put(merged, key, origin);
  }
};

template <class Index>
struct ListLookups {
  Labeller<Index> labeller;
  Labels<Index> listed;

  TORCH_OPS_DEVICE void operator()(Index place) const {
    Index key[1], origin[1];
    labeller.label(place, 1, labeller.count, key, origin);
    listed.put(place, key[0], origin[0]);
  }
};

template <class Index>
void sort_across_blocks(const Labeller<Index>& labeller, const LabelledLookups<Index>& sorted) {
  const auto count = static_cast<Index>(sorted.padded_count);
  const LabelledLookups<Index> unsorted(labeller.count);
  const Labels from(unsorted), to(sorted);
  launch(count, ListLookups<Index>{labeller, from});
  size_t bytes = 0;
  const auto sort = [&](void* workspace) {
    check_status(cub::DeviceRadixSort::SortPairs(
        workspace, bytes, from.keys, to.keys, from.origins, to.origins, count,
        /*begin_bit=*/0, bits_for(labeller.last_key), current_stream()));
  };
  sort(nullptr);  // only sets `bytes`, and never to 0
  sort(allocate_scratch(static_cast<int64_t>(bytes)).get());
}

void sort_in_chunks(const Extents& extents, const Labeller<int32_t>& labeller, bool keeps_order,
                    const LabelledLookups<int32_t>& sorted) {
  if (extents.lookups <= SortSmallChunks::kCapacity) {
    return SortSmallChunks::run(extents, labeller, keeps_order, sorted);
  }
  if (extents.lookups <= SortLargeChunks::kCapacity) {
    return SortLargeChunks::run(extents, labeller, keeps_order, sorted);
  }
  const LabelledLookups<int32_t> chunked(labeller.count);
  SortLargeChunks::run(extents, labeller, keeps_order, chunked);
  launch(sorted.padded_count,
         MergeChunks{labeller.lookups, labeller.count, Labels(chunked), Labels(sorted)});
}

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
                  const int64_t* offsets, bool keeps_order, const LabelledLookups<Index>& sorted) {
  const PreparedBags<Index> bags(extents.batch, extents.lookups, extents.origins, offsets);
  const Labeller<Index> labeller(extents, rule, indices, bags.finder);
  if constexpr (std::is_same_v<Index, int32_t>) {
    const bool is_short =
        (extents.lookups <= SortLargeChunks::kCapacity || MergeChunks::pays(extents)) &&
        extents.origins <= 1 << 16;  // a chunk's are sorted in 16 bits
    // Forcing the general scatter forces the general sort too.
    if (is_short && !takes(Strategy::sorted, /*is_best=*/false)) {
      return sort_in_chunks(extents, labeller, keeps_order, sorted);
    }
  }
  sort_across_blocks(labeller, sorted);
}

template <class Index>
void list_bags(const Extents& extents, const IndexRule& rule, const void* indices,
               const int64_t* offsets, const LabelledLookups<Index>& listed) {
  const PreparedBags<Index> bags(extents.batch, extents.lookups, extents.bins, offsets);
  launch(
      extents.all_lookups(),
      ListBags<Index>{
          {rule.in_bins(), indices}, bags.finder, Divider<Index>(extents.lookups), Labels(listed)});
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
