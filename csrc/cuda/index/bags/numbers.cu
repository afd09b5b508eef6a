#include "cuda/runtime/entry_points.h"
#include "cuda/runtime/launch.h"
#include "cuda/simd/divider.h"
#include "cuda/simd/pack.h"

namespace torch_ops::cuda {
namespace {

// A block searches all the offsets only for the two ends of its lookups. The rest lie between.
template <class Index>
struct NumberBags {
  static constexpr int kItems = 32 / sizeof(Index), kTile = kItems * kBlockThreads;

  Divider<Index> lookups;
  Index length, count;
  const int64_t* bag_offsets;
  int64_t* numbers;

  TORCH_OPS_DEVICE void operator()(int32_t tile) const {
    const Index start = Index{tile} * kTile, last = lesser(start + kTile, count) - 1;
    Pack<Index, 2> ends{-1, length - 1};
    if (lookups.quotient(start) == lookups.quotient(last))
      ends = search(Pack<Index, 2>{start, last}, ends);

    Pack<Index, kItems> places;
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      places[i] = lesser(start + i * kBlockThreads + this_thread(), last);
    const Pack<Index, kItems> bags = search(places, ends);
#pragma unroll
    for (int i = 0; i < kItems; ++i) numbers[places[i]] = bags[i];
  }

 private:
  // The last offset that does not exceed each lookup, from ends[0] to ends[1].
  template <int N>
  TORCH_OPS_DEVICE Pack<Index, N> search(Pack<Index, N> places, Pack<Index, 2> ends) const {
    Pack<Index, N> bags, within;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      within[i] = peel(places[i], lookups);
      bags[i] = ends[0];
    }
#pragma unroll 1
    for (Index open = ends[1] - ends[0] + 1; open > 1; open -= open / 2) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const Index probe = bags[i] + open / 2;
        if (read_only(bag_offsets + (places[i] * length + probe)) <= within[i]) bags[i] = probe;
      }
    }
    return bags;
  }
};

}  // namespace

void number_bags(const OffsetRule& rule, int64_t lists, const int64_t* bag_offsets,
                 int64_t* numbers) {
  const int64_t count = lists * rule.lookups;
  with_index(is_narrow(greatest(count, lists * rule.length)), [&]<class Index>(Index) {
    using Body = NumberBags<Index>;
    launch_blocks(ceil_div(count, Body::kTile),
                  Body{Divider<Index>(rule.lookups), static_cast<Index>(rule.length),
                       static_cast<Index>(count), bag_offsets, numbers});
  });
}

}  // namespace torch_ops::cuda
