// The streamed gather, for short slices of tables that are small or get few lookups. Finding the
// addresses first would cost more than the copies, so one loop reads, checks and copies.
#pragma once

#include "core/gather_geometry.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Sizes are in bytes.
struct StreamedGather {
  const GatherGeometry& geometry;
  int64_t element_bytes;
  const char* params;
  const void* indices;
  char* result;
  // At each lookup, a prefetch moves on by `sweep`. It starts `lead` beyond the table in use.
  int64_t sweep, lead;
  // The first tables, which have one that far beyond. Prefetching an absent page is a page walk.
  int64_t leading;

  // Returns whether every index was in range.
  template <class Index, bool kHasColumns, class Copy>
  __attribute__((noinline)) bool run(Range slices, const Copy copy) const {
    const IndexRule& rule = geometry.index;
    const int64_t lookups = geometry.lookups, outers = geometry.outer.count();
    const uint64_t size = rule.axes.sizes[0];
    const int64_t stride = rule.axes.strides[0] * element_bytes;
    const int64_t column_step = rule.column_stride * element_bytes;
    const int64_t row_step = rule.columns * column_step;
    const auto spaced = (outers > 1 ? geometry.outer : geometry.batch).innermost();
    const int64_t table_step = spaced.stride * element_bytes;
    const int64_t shared = outers > 1 ? lookups : 0;

    bool in_range = true;
    char* to = result + slices.begin * copy.size();
    for (int64_t slice = slices.begin; slice < slices.end;) {
      const int64_t number = slice / lookups, batch = number / outers, outer = number % outers;
      const int64_t lookup = slice % lookups;
      const bool leads = number < leading;
      const int64_t own_sweep = leads ? sweep : 0, own_lead = leads ? lead : 0;
      const int64_t last = leads ? least(leading * lookups, slices.end) : slices.end;
      const int64_t count =
          least((spaced.size - number % spaced.size) * lookups - lookup, last - slice);
      const char* from =
          params + (geometry.batch.address(batch) + geometry.outer.address(outer)) * element_bytes;
      int64_t column = kHasColumns ? lookup % rule.columns * column_step : 0;
      int64_t ahead = own_lead + lookup * own_sweep;
      const Index* index = static_cast<const Index*>(indices) + batch * lookups + lookup;
      const Index* table_end = index + (lookups - lookup);
      slice += count;
      for (char* const end = to + count * copy.size(); to != end; ++index, to += copy.size()) {
        if (index == table_end) {
          index -= shared;
          table_end = index + lookups;
          from += table_step;
          ahead = own_lead;
        }
        prefetch(from, ahead);
        ahead += own_sweep;
        int64_t position = load_once(index);
        if (static_cast<uint64_t>(position) >= size) [[unlikely]]
          position = rule.position(position, rule.axes.sizes[0]);
        if (position != IndexRule::kNowhere) [[likely]] {
          copy(to, from + position * stride + column);
        } else {
          std::memset(to, 0, copy.size());
          in_range = false;
        }
        if constexpr (kHasColumns)
          column = column + column_step == row_step ? 0 : column + column_step;
      }
    }
    return in_range;
  }
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
