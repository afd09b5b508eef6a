#include "cpu/index/scatter_plan.h"

#include <algorithm>

#include "core/strategy.h"

namespace torch_ops::cpu {
namespace {

constexpr int64_t kMaxColumns = 4096;
constexpr int64_t kMinBucketBytes = kMaxColumns * sizeof(double);
constexpr int64_t kMaxBucketBytes = 256 << 10;

// Narrower bins share cache lines of the updates, which every bucket would read again.
constexpr int64_t kWideBinBytes = 64;

// With this many jobs of a like size, there is no need to cut finer.
constexpr int64_t kEnoughJobs = 64;

// Clearing and merging a piece's sums should be a small part of its work.
constexpr int64_t kMinEntriesPerBin = 8;
constexpr int64_t kMinPieceElements = 1 << 17;

// Scratch of this size is never worth saving.
constexpr int64_t kSmallBytes = 1 << 20;

}  // namespace

ScatterPlan::ScatterPlan(const GatherGeometry& geometry, int64_t lane_bytes)
    : columns(std::min(geometry.slice.count(), kMaxColumns)),
      strips(ceil_div(geometry.slice.count(), columns)),
      targets_per_bucket(geometry.outer.count() * strips) {
  const int64_t bins = geometry.index.bins();
  const int64_t entries = geometry.batch.count() * geometry.lookups;
  const int64_t result_size =
      geometry.batch.count() * geometry.outer.count() * bins * geometry.slice.count();
  constexpr int64_t kWord = 8;  // the bytes of a sorted entry, and of a partial sum
  const bool entry_fits = bits_for(geometry.lookups) + bits_for(bins) < 8 * kWord;
  const int64_t bin_bytes = columns * lane_bytes;
  const bool is_one_bucket = bins * bin_bytes <= kMinBucketBytes && targets_per_bucket == 1 &&
                             geometry.lookups >= kMinEntriesPerBin * bins;
  const bool fits = entries <= std::max(kMinEntriesPerBin * result_size, kSmallBytes / kWord);
  sorts = !entry_fits || takes(Strategy::sorted, fits && !is_one_bucket);

  const int64_t bucket_bytes =
      bin_bytes < kWideBinBytes
          ? kMaxBucketBytes
          : std::clamp(result_size * lane_bytes / kEnoughJobs, kMinBucketBytes, kMaxBucketBytes);
  bin_bits = sorts ? bits_for(bucket_bytes / bin_bytes) - 1 : bits_for(bins - 1);
  bucket_bins = std::min(int64_t{1} << bin_bits, bins);

  const int64_t partial_sums = 2 * std::max(result_size, kSmallBytes / kWord);
  const int64_t most_pieces = std::min(partial_sums / (bucket_bins * columns), kEnoughJobs);
  piece_entries = std::max({kMinEntriesPerBin * bucket_bins, kMinPieceElements / columns,
                            entries * targets_per_bucket / most_pieces});
}

}  // namespace torch_ops::cpu
