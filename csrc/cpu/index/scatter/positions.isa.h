// How the scatters that do not sort read their lookups.
#pragma once

#include "core/strategy.h"
#include "cpu/index/indices.isa.h"
#include "cpu/index/scatter/groups.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// By a sample of the first lookups.
inline bool seem_in_order(const GatherGeometry& geometry, const void* indices) {
  int64_t bins[Groups::kOrderSample];
  if (geometry.lookups < Groups::kOrderSample) return false;
  locate_lookups(geometry.index.in_bins(), indices, {0, Groups::kOrderSample}, bins);
  bool are_in_order = true;
  for (int64_t i = 1; i < Groups::kOrderSample; ++i) are_in_order &= bins[i - 1] <= bins[i];
  return are_in_order;
}

// Calls visit(position, place, length) for a block of positions, in order. The length is a
// constant: 1, or that of a run of equal positions, which can then be merged in registers.
// Otherwise each would wait for the one before to come back from memory.
template <class Visit>
TORCH_OPS_INLINE void for_each_run(const int64_t* block, int64_t count, const Visit& visit) {
  constexpr int kRun = 8;
  constexpr std::integral_constant<int, 1> kOne;
  // If the block is sorted, its ends tell how long the runs are.
  const bool has_runs = static_cast<uint64_t>(block[count - 1]) - block[0] <
                        static_cast<uint64_t>(count / (2 * kRun));
  int64_t i = 0;
  while (has_runs && i + kRun <= count) {
    const int64_t position = load_once(block + i), end = i + kRun;
    int64_t differences = 0;
    TORCH_OPS_UNROLL for (int later = 1; later < kRun; ++later) {
      differences |= block[i + later] ^ position;
    }
    if (differences == 0)
      visit(position, std::exchange(i, end), std::integral_constant<int, kRun>());
    for (; i < end; ++i) visit(load_once(block + i), i, kOne);
  }
  _Pragma("GCC unroll 2") for (; i < count; ++i) visit(load_once(block + i), i, kOne);
}

// Gives lookups as positions among the indexed axes. Any may be out of range, and may be changing.
class Positions {
 public:
  static constexpr int64_t kMost = 256;

  Positions(const GatherGeometry& geometry, const void* indices)
      : indices_(indices),
        are_plain_(uses(Strategy::direct_indices, geometry.index.is_plain())),
        columns_(geometry.index.columns),
        all_(geometry.batch.count() * geometry.lookups) {
    if (are_plain_) return;
    rule_ = geometry.index;
    rule_.columns = 1;
    rule_ = rule_.in_bins();
  }

  // Of `width` columns of some rows, from the lookup `first` on, and at most kMost in all. They
  // last until the next call.
  TORCH_OPS_INLINE const int64_t* of(int64_t first, int64_t rows, int64_t width) {
    if (width < columns_) return of_some_columns(first, rows, width);
    if (are_plain_) return static_cast<const int64_t*>(indices_) + first;
    if (first < known_.begin || first + rows * width > known_.end) {
      known_ = {first, least(first + kMost, all_)};
      locate_lookups(rule_, indices_, known_, positions_);
    }
    return positions_ + (first - known_.begin);
  }

  // The same, but the rows may have gaps between them, which saves a copy.
  struct Rows {
    const int64_t* positions;
    int64_t pitch;
  };
  TORCH_OPS_INLINE Rows rows_of(int64_t first, int64_t rows, int64_t width) {
    if (rows == 0) return {};
    if (are_plain_) return {static_cast<const int64_t*>(indices_) + first, columns_};
    return {of(first, rows, width), width};
  }

 private:
  const int64_t* of_some_columns(int64_t first, int64_t rows, int64_t width) {
    for (int64_t* to = positions_; to != positions_ + rows * width;
         to += width, first += columns_) {
      if (!are_plain_) {
        locate_lookups(rule_, indices_, {first, first + width}, to);
        continue;
      }
      const int64_t* const from = static_cast<const int64_t*>(indices_) + first;
      for (int64_t i = 0; i < width; i += kCacheLine / sizeof(int64_t))
        prefetch(from + i, rows * columns_ * int64_t{sizeof(int64_t)});
      std::memcpy(to, from, width * sizeof(int64_t));
    }
    return positions_;
  }

  const void* indices_;
  bool are_plain_;
  int64_t columns_, all_;
  IndexRule rule_;
  Range known_;
  int64_t positions_[kMost];
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
