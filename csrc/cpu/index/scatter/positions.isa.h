#pragma once

#include "core/strategy.h"
#include "cpu/index/indices.isa.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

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
