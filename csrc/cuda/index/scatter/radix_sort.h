// A stable sort across blocks, which does nothing if the keys are in order. Only the device knows
// that, so each kernel must be able to return at once, which those of CUB's own sort cannot.
//
// A *pass* sorts by one digit, from the lowest up. It counts the digits in each block's *tile* of
// the keys, adds up the counts before each, and then moves the tiles' keys to their places.
#pragma once

#include <cub/block/block_radix_rank.cuh>
#include <cub/block/block_scan.cuh>

#include "cuda/runtime/launch.h"
#include "cuda/simd/divider.h"
#include "cuda/simd/in_flight.h"
#include "cuda/simd/pack.h"

namespace torch_ops::cuda {

// Keys, which are not negative, and the origins that move with them.
template <class Index>
struct Labels {
  Index *keys, *origins;

  TORCH_OPS_DEVICE void put(Index place, Index key, Index origin) const {
    keys[place] = key;
    origins[place] = origin;
  }
};

inline constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits;
static_assert(kDigits == kBlockThreads, "a thread looks after one digit");

template <class Index>
struct SortingPass {
  using Key = std::make_unsigned_t<Index>;
  using Scan = cub::BlockScan<Index, kBlockThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  static constexpr int kItems = 48 / sizeof(Index), kTile = kItems * kBlockThreads;

  Index count, tiles;
  int32_t shift;
  Labels<Index> from, to;
  Index* counts;       // [digit][tile]
  Index* totals;       // [digit]
  bool* falls;         // [tile]: whether a key is greater than the next in its tile
  bool* out_of_order;  // whether any is anywhere, which the first pass finds as it adds up
  bool copies_if_in_order = false;

  TORCH_OPS_DEVICE uint32_t Digit(Key key) const {  // by the name that CUB calls
    return key >> shift & (kDigits - 1);
  }

  // Past the end a key is all ones, and so stays last.
  TORCH_OPS_DEVICE Key key_at(Index place) const {
    const Key key = read_only(from.keys + lesser(place, count - 1));
    return place < count ? key : ~Key{0};
  }

  // The whole block calls it, with key_in_tile(place) for each place in its tile.
  template <class KeyInTile>
  TORCH_OPS_DEVICE void count_digits(Index tile, const KeyInTile& key_in_tile) const {
    __shared__ uint32_t own_counts[kDigits];
    Key keys[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) keys[i] = key_in_tile(i * kBlockThreads + this_thread());
    own_counts[this_thread()] = 0;
    __syncthreads();
#pragma unroll
    for (const Key key : keys) atomicAdd(&own_counts[Digit(key)], 1);
    __syncthreads();
    counts[this_thread() * tiles + tile] = own_counts[this_thread()];
  }
};

// The first pass makes the labels as it counts them.
template <class Index, class Labeller>
struct ListAndCount {
  using Pass = SortingPass<Index>;
  static constexpr int kInFlight = Pass::kItems / 2;
  Pass pass;
  Labeller labeller;

  TORCH_OPS_DEVICE void operator()(Index tile) const {
    __shared__ Index tile_keys[Pass::kTile];
    const Index start = tile * Pass::kTile;
#pragma unroll 1
    for (int32_t first = this_thread(); first < Pass::kTile; first += kInFlight * kBlockThreads) {
      Index keys[kInFlight], origins[kInFlight];
      labeller.label(start + first, kBlockThreads, labeller.count, keys, origins);
#pragma unroll
      for (int32_t i = 0, place = first; i < kInFlight; ++i, place += kBlockThreads) {
        tile_keys[place] = keys[i];
        if (start + place < pass.count) pass.from.put(start + place, keys[i], origins[i]);
      }
    }
    __syncthreads();
    bool falls = false;
    pass.count_digits(tile, [&](int32_t place) {
      falls |= tile_keys[place] > tile_keys[lesser(place + 1, Pass::kTile - 1)];
      return start + place < pass.count ? tile_keys[place] : ~Index{0};
    });
    falls = __syncthreads_or(falls);
    if (this_thread() == 0) pass.falls[tile] = falls;
  }
};

template <class Index>
struct CountDigits {
  SortingPass<Index> pass;

  TORCH_OPS_DEVICE void operator()(Index tile) const {
    if (!*pass.out_of_order) return;
    pass.count_digits(tile, [&](int32_t place) { return pass.key_at(tile * pass.kTile + place); });
  }
};

// Each count becomes the sum of those in earlier tiles.
template <class Index>
struct AddUpCounts {
  using Pass = SortingPass<Index>;
  Pass pass;

  TORCH_OPS_DEVICE void operator()(int32_t digit) const {
    __shared__ typename Pass::Scan::TempStorage storage;
    if (pass.shift > 0 && !*pass.out_of_order) return;
    const bool sets_flag = pass.shift == 0 && digit == 0;
    Index* const counts = pass.counts + digit * pass.tiles;
    Index total = 0;
    bool falls = false;
    for (Index first = 0; first < pass.tiles; first += kBlockThreads) {
      const Index tile = first + this_thread();
      Index before, sum;
      typename Pass::Scan(storage).ExclusiveSum(tile < pass.tiles ? counts[tile] : 0, before, sum);
      if (tile < pass.tiles) counts[tile] = total + before;
      total += sum;
      falls |= __syncthreads_or(sets_flag && tile < pass.tiles && falls_in_or_after(tile));
    }
    if (this_thread() != 0) return;
    pass.totals[digit] = total;
    if (sets_flag) *pass.out_of_order = falls;
  }

 private:
  TORCH_OPS_DEVICE bool falls_in_or_after(Index tile) const {
    const Index next = (tile + 1) * Pass::kTile;
    return pass.falls[tile] | (pass.key_at(next - 1) > pass.key_at(next));
  }
};

// It sorts its tile in shared memory first, so that neighbouring threads store side by side.
template <class Index>
struct MoveTiles {
  using Pass = SortingPass<Index>;
  using Rank = cub::BlockRadixRankMatch<kBlockThreads, kDigitBits, /*IS_DESCENDING=*/false>;
  static constexpr int kResidentBlocks = sizeof(Index) == 8 ? 2 : 3, kItems = Pass::kItems;
  Pass pass;

  TORCH_OPS_DEVICE void operator()(Index tile) const {
    __shared__ typename Pass::Scan::TempStorage scan;
    __shared__ typename Rank::TempStorage rank;
    __shared__ Index tile_keys[Pass::kTile], tile_origins[Pass::kTile];
    __shared__ Index shifts[kDigits];  // from a place in the sorted tile to that in the result
    if (!*pass.out_of_order) return copy_if_wanted(tile);

    // The ranks are stable if a warp takes a run of the keys, and its lanes take turns.
    const int32_t thread = this_thread(), lane = thread % kWarpThreads;
    const Index first = tile * Pass::kTile + (thread - lane) * kItems + lane;
    typename Pass::Key keys[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) keys[i] = pass.key_at(first + i * kWarpThreads);
    const Index in_earlier_tiles = read_only(pass.counts + (thread * pass.tiles + tile));
    Index of_lower_digits;
    typename Pass::Scan(scan).ExclusiveSum(read_only(pass.totals + thread), of_lower_digits);
    int ranks[kItems], first_rank[1];
    Rank(rank).RankKeys(keys, ranks, pass, first_rank);
    shifts[thread] = of_lower_digits + in_earlier_tiles - first_rank[0];

    Index origins[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      origins[i] = read_only(pass.from.origins + lesser(first + i * kWarpThreads, pass.count - 1));
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      Labels<Index>{tile_keys, tile_origins}.put(ranks[i], keys[i], origins[i]);
    __syncthreads();
#pragma unroll
    for (int32_t place = thread, i = 0; i < kItems; ++i, place += kBlockThreads) {
      const Index key = tile_keys[place];
      if (tile * Pass::kTile + place < pass.count)
        pass.to.put(shifts[pass.Digit(key)] + place, key, tile_origins[place]);
    }
  }

 private:
  TORCH_OPS_DEVICE void copy_if_wanted(Index tile) const {
    if (!pass.copies_if_in_order) return;
    for_each_fetched<kItems, Index>(
        tile * Pass::kTile + this_thread(), kBlockThreads,
        lesser((tile + 1) * Pass::kTile, pass.count),
        [&](Index i) {
          return Pack<Index, 2>{read_only(pass.from.keys + i), read_only(pass.from.origins + i)};
        },
        [&](Index i, const Pack<Index, 2>& label) { pass.to.put(i, label[0], label[1]); });
  }
};

// Sorts the first `count` labels that sort.cu's Labeller makes.
template <class Index, class Labeller>
void radix_sort(const Labeller& labeller, int64_t count, Labels<Index> sorted) {
  const int64_t tiles = ceil_div(count, SortingPass<Index>::kTile);
  const Scratch<Index> keys(count), origins(count), counts(kDigits * tiles), totals(kDigits);
  const Scratch<bool> falls(tiles), out_of_order(1);
  SortingPass<Index> pass{.count = static_cast<Index>(count),
                          .tiles = static_cast<Index>(tiles),
                          .from = sorted,
                          .to = {keys.get(), origins.get()},
                          .counts = counts.get(),
                          .totals = totals.get(),
                          .falls = falls.get(),
                          .out_of_order = out_of_order.get()};
  // The labels go back and forth, and must end in `sorted` even if no pass moves them.
  const int64_t passes = ceil_div(bits_for(labeller.last_key), kDigitBits);
  if (passes % 2 == 1) {
    std::swap(pass.from, pass.to);
    pass.copies_if_in_order = true;
  }
  for (; pass.shift < passes * kDigitBits; pass.shift += kDigitBits) {
    pass.shift == 0 ? launch_blocks(tiles, ListAndCount<Index, Labeller>{pass, labeller})
                    : launch_blocks(tiles, CountDigits<Index>{pass});
    launch_blocks(kDigits, AddUpCounts<Index>{pass});
    launch_blocks(tiles, MoveTiles<Index>{pass});
    std::swap(pass.from, pass.to);
    pass.copies_if_in_order = false;
  }
}

}  // namespace torch_ops::cuda
