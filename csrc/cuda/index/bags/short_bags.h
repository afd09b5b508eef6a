// Bags of one size, when there are enough of them to fill the GPU. A thread takes 16 bytes of a
// bag's slices, straight from the indices: nothing is labelled, and nothing is carried.
#pragma once

#include "cuda/index/bags/labelled.h"
#include "cuda/index/gather/picker.h"
#include "cuda/reduce/slotwise.h"
#include "cuda/simd/strides.h"

namespace torch_ops::cuda {

template <class Reduction>
struct ReduceShortBags {
  using Cell = typename Reduction::Cell;
  static constexpr int N = kPackSize<Cell>;
  static constexpr int kResidentBlocks = N > 4 ? 3 : 4;

  Slotwise<Reduction, N> slotwise;
  Picker picker;
  Divider<int32_t> packs, bags;
  Strides<int32_t> outer;
  int32_t size, origin_stride, batch_stride;
  const Cell* params;
  Cell* result;
  int64_t* winners;

  static bool fits(const Extents& extents) {
    return !Reduction::kDrifts || extents.lookups <= extents.bins * kLongestChain;
  }

  // A bag is short if it takes no longer than the launches that spans would need.
  static bool pays(const Extents& extents) {
    constexpr int64_t kShort = 32;
    return extents.lookups <= extents.bins * kShort ||
           extents.results() / N >= kResidentThreads / 2;
  }

  static void run(const Reduction& reduction, const Extents& extents, const IndexRule& rule,
                  const Cell* params, const void* indices, Cell* result, int64_t* winners) {
    launch(extents.results() / N,
           ReduceShortBags{.slotwise = {reduction},
                           .picker = {{rule.in_bins(), indices}},
                           .packs = Divider<int32_t>(extents.slice / N),
                           .bags = Divider<int32_t>(extents.bins),
                           .outer = Strides<int32_t>(extents.outer_axes),
                           .size = static_cast<int32_t>(extents.lookups / extents.bins),
                           .origin_stride = static_cast<int32_t>(extents.origin_stride),
                           .batch_stride = static_cast<int32_t>(extents.batch_stride),
                           .params = params,
                           .result = result,
                           .winners = winners});
  }

  TORCH_OPS_DEVICE void operator()(int32_t item) const {
    int32_t entry = item;
    const int32_t pack = peel(entry, packs), bag = peel(entry, bags),
                  table = peel(entry, outer.count);
    const Cell* const source = params + (entry * batch_stride + outer.address(table) + pack * N);
    const int32_t first = (entry * bags.divisor + bag) * size, end = first + size;

    auto totals = slotwise.identity();
    bool is_empty = true;
    const auto open = [&](int32_t origin) {
      if (Reduction::kTracksOffsets && is_empty) totals = slotwise.identity(origin);
      is_empty = false;
    };
#pragma unroll 1
    for (int32_t next = first; next < end; next += kWords) {
      Pack<int64_t, kWords> coordinates{IndexRule::kNowhere};
      if (next + kWords <= end) coordinates = picker.read_run(next);
      if (picker.are_plain(coordinates)) {
        const auto origins = convert<int32_t>(coordinates);
        Pack<Cell, N> cells[kWords];
#pragma unroll
        for (int i = 0; i < kWords; ++i) cells[i] = load<N>(source + origins[i] * origin_stride);
        open(origins[0]);
#pragma unroll
        for (int i = 0; i < kWords; ++i)
          slotwise.append(totals, slotwise.lift(cells[i], origins[i]));
        continue;
      }
#pragma unroll 1
      for (int32_t lookup = next; lookup < lesser(next + kWords, end); ++lookup) {
        const int32_t origin = picker.indices.locate(Pack<int32_t, 1>{lookup})[0];
        if (origin == IndexRule::kNowhere) continue;
        open(origin);
        slotwise.append(totals, slotwise.lift(load<N>(source + origin * origin_stride), origin));
      }
    }
    store(result + item * N, is_empty ? Pack<Cell, N>{} : slotwise.finish(totals));
    if constexpr (Reduction::kTracksOffsets) {
      const auto found = slotwise.offsets(is_empty ? slotwise.identity(-1) : totals);
      store(winners + item * N, convert<int64_t>(found));
    }
  }
};

}  // namespace torch_ops::cuda
