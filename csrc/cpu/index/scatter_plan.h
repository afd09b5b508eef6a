// How a scatter is cut up. It is the same for every instruction set and is compiled once.
//
// The result is cut into *buckets* of bins that fit in L2, and wide bins into *strips* of columns.
// A bucket with many *entries* (indices that point into it) is cut again, into *pieces* of them.
// No cut depends on the number of threads, and so neither does the result. Scratch memory stays in
// proportion to the result, however many indices there are.
#pragma once

#include "core/gather_geometry.h"

namespace torch_ops::cpu {

struct ScatterPlan {
  ScatterPlan(const GatherGeometry& geometry, int64_t lane_bytes);

  int64_t columns;  // in a strip
  int64_t strips;
  int64_t targets_per_bucket;  // strips, times the outer positions that share the indices

  // False if the sorted indices would dwarf the result, or if that is small. Each batch entry is
  // then one bucket.
  bool sorts;
  int bin_bits;  // that number a bin within its bucket
  int64_t bucket_bins;
  int64_t piece_entries;
};

}  // namespace torch_ops::cpu
