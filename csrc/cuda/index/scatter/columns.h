// The scatter of single elements that each have an index. Columns never meet, so a block can sort a
// *stripe* of them by itself, values and all, where a sort of the whole table takes ten launches
// and eight passes over memory.
#pragma once

#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>

#include "cuda/index/bags/run_total.h"
#include "cuda/index/indices.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {

// Writes the bins that something reaches, and no others.
template <class Reduction>
struct SortStripes {
  using Cell = typename Reduction::Cell;
  using Total = RunTotal<Reduction>;

  static constexpr int kThreads = 256, kItems = 16, kCapacity = kThreads * kItems;
  static constexpr int kResidentBlocks = 2;
  using Sort = cub::BlockRadixSort<uint32_t, kThreads, kItems, float, /*RadixBits=*/5>;
  using Scan = cub::BlockScan<Total, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  using Ends = cub::BlockDiscontinuity<uint32_t, kThreads>;

  Slotwise<Reduction, 1> single;
  Indices<int32_t> indices;  // which give a row of the result
  Divider<int32_t> stripes, outer;
  int32_t rows, size, columns, width_bits, key_bits;
  const Cell* updates;
  Cell* result;

  static bool fits(const GatherGeometry& geometry) {
    return geometry.slice.count() == 1 && geometry.bags == GatherGeometry::kNoBags &&
           geometry.rows() <= kCapacity;
  }

  // A shorter table is sorted in one launch anyway, and would leave the block half empty.
  static bool pays(const GatherGeometry& geometry) { return geometry.lookups > 2 * kCapacity; }

  static void run(const Reduction& reduction, const GatherGeometry& geometry, const Cell* updates,
                  const void* indices, Cell* result) {
    const int64_t columns = geometry.index.columns, size = geometry.index.axes.count();
    const int64_t width_bits =
        least(bits_for(kCapacity / geometry.rows()) - 1, bits_for(columns - 1));
    const int64_t stripes = ceil_div(columns, int64_t{1} << width_bits);
    IndexRule rule = geometry.index;
    rule.columns = 1;
    launch_blocks(geometry.tables() * stripes,
                  SortStripes{.single = {reduction},
                              .indices = {rule.in_bins(), indices},
                              .stripes = Divider<int32_t>(stripes),
                              .outer = Divider<int32_t>(geometry.outer.count()),
                              .rows = static_cast<int32_t>(geometry.rows()),
                              .size = static_cast<int32_t>(size),
                              .columns = static_cast<int32_t>(columns),
                              .width_bits = static_cast<int32_t>(width_bits),
                              .key_bits = static_cast<int32_t>(bits_for(size) + width_bits),
                              .updates = updates,
                              .result = result});
  }

  // A key is a row of the result above a column of the stripe. What misses gets the row `size`.
  TORCH_OPS_DEVICE void operator()(int32_t block) const {
    __shared__ typename Sort::TempStorage sort_storage;
    __shared__ typename Scan::TempStorage scan_storage;
    __shared__ typename Ends::TempStorage ends_storage;
    int32_t table = block;
    const int32_t first_column = peel(table, stripes) << width_bits;
    const int32_t column_mask = (1 << width_bits) - 1;

    uint32_t keys[kItems];
    float values[kItems];
    Pack<int32_t, kItems> lookups;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int32_t item = i * kThreads + this_thread();
      const int32_t lookup = lesser(item >> width_bits, rows - 1) * columns +
                             lesser(first_column + (item & column_mask), columns - 1);
      values[i] = read_only(updates + (table * rows * columns + lookup));
      lookups[i] = outer.quotient(table) * rows * columns + lookup;
    }
    const Pack<int32_t, kItems> found = indices.locate(lookups);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int32_t item = i * kThreads + this_thread(), column = item & column_mask;
      const bool is_real =
          found[i] >= 0 && item >> width_bits < rows && first_column + column < columns;
      keys[i] = static_cast<uint32_t>(is_real ? found[i] : size) << width_bits | column;
    }
    Sort(sort_storage).Sort(keys, values, /*begin_bit=*/0, key_bits);

    bool ends_run[kItems];
    Total totals[kItems];
    Ends(ends_storage).FlagTails(ends_run, keys, [](uint32_t a, uint32_t b) { return a != b; });
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      totals[i] = {static_cast<int32_t>(keys[i]), {single.reduction.lift(values[i])}};
    Scan(scan_storage).InclusiveScan(totals, totals, typename Total::Extend{single});
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const auto row = static_cast<int32_t>(keys[i] >> width_bits);
      const int32_t column = first_column + (static_cast<int32_t>(keys[i]) & column_mask);
      if (ends_run[i] && row < size)
        result[(table * size + row) * columns + column] = totals[i].finish(single);
    }
  }
};

}  // namespace torch_ops::cuda
