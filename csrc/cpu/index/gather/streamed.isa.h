// The streamed gather, for short slices that need no prefetch of their own: their table is small,
// or can be taken in small stripes, or gets few lookups, or those are near each other. Finding the
// addresses first would cost more than the copies, so one loop reads, checks and copies.
#pragma once

#include "core/gather_geometry.h"
#include "cpu/runtime/copy.isa.h"
#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Sizes are in bytes. The functions return whether every index was in range.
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

  template <class Index, bool kHasColumns, class Copy>
  __attribute__((noinline)) bool run(Range slices, const Copy copy) const {
    const IndexRule& rule = geometry.index;
    const int64_t lookups = geometry.lookups, outers = geometry.outer.count();
    const auto spaced = (outers > 1 ? geometry.outer : geometry.batch).innermost();
    const int64_t table_step = spaced.stride * element_bytes;
    const int64_t shared = outers > 1 ? lookups : 0, row = kHasColumns ? rule.columns : lookups;
    Walk<Index, kHasColumns, Copy> walk{rule, copy, rule.axes.strides[0] * element_bytes,
                                        rule.column_stride * element_bytes};
    walk.to = result + slices.begin * copy.size();
    for (int64_t slice = slices.begin; slice < slices.end;) {
      const int64_t number = slice / lookups, batch = number / outers;
      int64_t lookup = slice % lookups, column = lookup % row;
      const bool leads = number < leading;
      const int64_t own_lead = leads ? lead : 0;
      const int64_t end = least(leads ? least(leading * lookups, slices.end) : slices.end,
                                (number - number % spaced.size + spaced.size) * lookups);
      const char* from = table(number);
      walk.index = static_cast<const Index*>(indices) + batch * lookups + lookup;
      walk.sweep = leads ? sweep : 0;
      walk.swept = from + own_lead + lookup * walk.sweep;
      lookup -= column;
      const auto end_row = [&]() TORCH_OPS_LAMBDA_INLINE {
        column = 0;
        lookup += row;
        if (kHasColumns && lookup < lookups) return;
        lookup = 0;
        walk.index -= shared;
        from += table_step;
        walk.swept = from + own_lead;
      };
      // Short rows would not repay a loop each.
      for (; row < kGroup && slice < end; ++slice) {
        walk.sweep_and_copy(kHasColumns ? from + column * walk.column_step : from);
        if (++column == row) end_row();
      }
      for (; slice < end; end_row()) {
        const int64_t count = least(row - column, end - slice);
        walk.copy_run(kHasColumns ? from + column * walk.column_step : from, count);
        slice += count;
      }
    }
    return walk.in_range;
  }

  // For a large table of dense rows, which have an index for each element. A *stripe* of its
  // columns is copied to where it stays in cache, and serves all the rows of the result.
  template <class Index, class Copy>
  __attribute__((noinline)) bool run_stripes(Range stripes, int64_t width, const Copy copy) const {
    constexpr int64_t kRowsAhead = 2;
    const IndexRule& rule = geometry.index;
    const int64_t columns = rule.columns, size = rule.axes.sizes[0];
    const int64_t per_table = ceil_div(columns, width), stride = rule.axes.strides[0] * copy.size();
    const int64_t pitch = width * copy.size();
    const Scratch<char> kept(size * pitch);
    Walk<Index, true, Copy> walk{rule, copy, pitch, copy.size(), kRowsAhead * columns};
    for (int64_t stripe = stripes.begin; stripe < stripes.end; ++stripe) {
      // The last stripe of a table overlaps the one before, but writes only its own columns.
      const int64_t number = stripe / per_table, own = stripe % per_table * width;
      const int64_t first = least(own, columns - width), count = first + width - own;
      const char* const from = table(number) + first * copy.size();
      for (int64_t i = 0; i < size; ++i)
        LongCopy{pitch}(&kept[i * pitch], from + i * stride, 4 * kRowsAhead * stride);
      const int64_t list = number / geometry.outer.count() * geometry.lookups;
      for (int64_t lookup = own; lookup < geometry.lookups; lookup += columns) {
        walk.index = static_cast<const Index*>(indices) + list + lookup;
        walk.to = result + (number * geometry.lookups + lookup) * copy.size();
        walk.copy_run(&kept[(own - first) * copy.size()], count);
      }
    }
    return walk.in_range;
  }

 private:
  static constexpr int kGroup = 8;  // of lookups, which share their prefetches
  static constexpr char kZeros[kCacheLine] = {};

  TORCH_OPS_INLINE const char* table(int64_t number) const {
    const int64_t outers = geometry.outer.count();
    return params +
           (geometry.batch.address(number / outers) + geometry.outer.address(number % outers)) *
               element_bytes;
  }

  // Goes along the indices and the result.
  template <class Index, bool kHasColumns, class Copy>
  struct Walk {
    const IndexRule& rule;
    const Copy copy;
    const int64_t stride, column_step;
    const int64_t lookups_ahead = kStreamAhead / sizeof(Index);
    const uint64_t size = rule.axes.sizes[0];
    const Index* index = nullptr;
    char* to = nullptr;
    const char* swept = nullptr;
    int64_t sweep = 0;
    bool in_range = true;

    TORCH_OPS_INLINE void copy_one(const char* from) {
      int64_t position = load_once(index++);
      if (static_cast<uint64_t>(position) < size) [[likely]] {
        copy(to, from + position * stride);
      } else {
        position = rule.position(position, rule.axes.sizes[0]);
        in_range &= position != IndexRule::kNowhere;
        copy(to, position == IndexRule::kNowhere ? kZeros : from + position * stride);
      }
      to += copy.size();
    }

    TORCH_OPS_INLINE void sweep_and_copy(const char* from) {
      prefetch(swept);
      swept += sweep;
      copy_one(from);
    }

    TORCH_OPS_INLINE void copy_run(const char* from, int64_t count) {
      const int64_t step = kHasColumns ? column_step : 0;
      for (; count >= kGroup; count -= kGroup) {
        prefetch(index, lookups_ahead * sizeof(Index));
        prefetch(to, lookups_ahead * copy.size());
        for (int64_t i = 0; i < kGroup * sweep; i += kCacheLine) prefetch(swept, i);
        swept += kGroup * sweep;
        TORCH_OPS_UNROLL for (int i = 0; i < kGroup; ++i, from += step) copy_one(from);
      }
      for (; count > 0; --count, from += step) sweep_and_copy(from);
    }
  };
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
