// How the scatter by columns is cut up. A *stripe* is some columns of a table, or a few whole
// tables.
#pragma once

#include "core/gather_geometry.h"
#include "cpu/reduce/short_chain.h"

namespace torch_ops::cpu {

// Stripes do not depend on the number of threads, because each chooses the precision of its sums.
struct ColumnStripes {
  static constexpr int64_t kEnough = 8, kNarrowest = 16, kWidest = 256, kMostBins = 4096;

  TORCH_OPS_INLINE explicit ColumnStripes(const GatherGeometry& geometry) {
    const int64_t columns = geometry.index.columns, all = geometry.tables();
    width = least(least(round_up(ceil_div(columns, ceil_div(kEnough, all)), kNarrowest), kWidest),
                  columns);
    per_table = ceil_div(columns, width);
    // Tables share a stripe only if their indices have no say in its precision.
    const int64_t rows = geometry.rows();
    if (per_table == 1 && (rows <= kShortChain || rows >= geometry.index.axes.count())) {
      const int64_t size = greatest(geometry.index.bins(), geometry.lookups);
      tables = greatest(least(kMostBins / (size * geometry.slice.count()), all / kEnough), 1);
    }
    count = ceil_div(all, tables) * per_table;
  }

  // Whether there are enough whole tables to share out, with chains that are sure to be short.
  TORCH_OPS_INLINE static bool are_small_tables(const GatherGeometry& geometry) {
    const int64_t size = greatest(geometry.index.bins(), geometry.lookups);
    return geometry.tables() >= kEnough && geometry.rows() <= kShortChain &&
           geometry.index.columns == 1 && size * geometry.slice.count() <= kMostBins;
  }

  int64_t width, per_table;
  int64_t tables = 1;  // in a stripe
  int64_t count;
};

}  // namespace torch_ops::cpu
