// The scatter of single elements or of small tables, for which sorting would cost more than the
// work itself. A thread takes a stripe, and follows the indices in order.
#pragma once

#include "core/strategy.h"
#include "cpu/index/blocks.isa.h"
#include "cpu/index/column_stripes.h"
#include "cpu/index/elementwise.isa.h"
#include "cpu/index/slots.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// The same scatter, with the strides of its dense tables.
inline GatherGeometry with_dense_tables(const GatherGeometry& geometry) {
  const int64_t width = geometry.slice.count();
  GatherGeometry dense = geometry.dense_gather(geometry.index.bins(), geometry.lookups);
  dense.index = geometry.index.in_bins();
  dense.index.column_stride *= width;
  for (int axis = 0; axis < dense.index.axes.rank; ++axis) dense.index.axes.strides[axis] *= width;
  return dense;
}

// A selection must be a Contest, whose offsets are rows. Slices must be single elements, except in
// a sum of small tables. There are no bags, or one of all a table's lookups.
template <class Reduction, class Stored>
  requires(!Reduction::kDivides && Reduction::kSelects == Reduction::kTracksOffsets)
class ColumnScatter {
  using ShortNumber = typename Reduction::Number;
  static constexpr bool kTracks = Reduction::kTracksOffsets;
  static_assert(!kTracks || sizeof(ShortNumber) == sizeof(int64_t));

  static constexpr int64_t kNearBytes = 1 << 20;  // of totals that need no prefetching
  static constexpr int64_t kBlock = Slots::kMost, kLead = Slots::kLead;
  static_assert(ColumnStripes::kWidest <= kBlock && kLead <= Block::kReadableBeyond);

 public:
  ColumnScatter(const Reduction& reduction, const GatherGeometry& geometry, const Stored* updates,
                const void* indices, Stored* result, int64_t* winners = nullptr)
      : reduction_(reduction),
        geometry_(with_dense_tables(geometry)),
        stripes_(geometry),
        updates_(updates),
        indices_(indices),
        result_(result),
        winners_(winners),
        rows_(geometry.rows()),
        size_(geometry.index.axes.count()),
        pitch_(geometry.index.columns),
        slice_(geometry.slice.count()),
        has_bag_(geometry.bags == 1) {
    if (!geometry.has_plain_elements() || stripes_.per_table > 1 || geometry.lookups == 0) return;
    const int64_t lookups = geometry.lookups, period = lookups <= kBlock ? lookups : pitch_;
    plain_block_ = least(kBlock / period * period, stripes_.tables * lookups);
    for (int64_t i = 0, table = 0; i < plain_block_; table += size_ * pitch_) {
      for (const int64_t end = least(i + lookups, plain_block_); i < end; i += pitch_) {
        for (int64_t column = 0; column < pitch_; ++column) shifts_[i + column] = table + column;
      }
    }
  }

  // Returns false, with the result unfinished, if totals would have to be kept apart from it and
  // there are too many of those for the lookups. That happens only to a reducer that drifts.
  bool run() const {
    constexpr int64_t kCachedBins = 1 << 15, kSparse = 8, kCrowded = 16;
    const bool is_cached = size_ * stripes_.width <= kCachedBins;
    const bool is_sparse = Reduction::kDrifts && size_ > kSparse * rows_ &&
                           (!is_cached || stripes_.per_table > 1) && slice_ == 1;
    // Then float64 costs less than watching the chains would.
    const bool is_dense =
        Reduction::kDrifts && rows_ > kShortChain && rows_ >= size_ * (is_cached ? 1 : kCrowded);
    if (is_sparse && !kIsInPlace<ShortNumber>) return false;
    announce(Strategy::columns);
    if constexpr (kIsInPlace<ShortNumber>) {
      parallel_for(
          is_cleared_first() && !is_dense ? geometry_.tables() * size_ * pitch_ * slice_ : 0, 1,
          [&](Range some) { start_run(reduction_, in_place(some.begin), some.size()); });
    }
    bool is_done = true;
    const int64_t work = stripes_.tables * (4 * rows_ + size_) * stripes_.width * slice_;
    parallel_for(stripes_.count, work, [&](Range numbers) {
      for (int64_t number = numbers.begin; number < numbers.end; ++number) {
        const int64_t first = number % stripes_.per_table * stripes_.width;
        const int64_t table = number / stripes_.per_table * stripes_.tables;
        const Stripe stripe{table,
                            least(stripes_.tables, geometry_.tables() - table),
                            {first, least(first + stripes_.width, pitch_)}};
        if (!is_dense && reduce<ShortNumber>(stripe)) continue;
        if (!is_dense && !is_cached) return __atomic_store_n(&is_done, false, __ATOMIC_RELAXED);
        if constexpr (Reduction::kDrifts) reduce<double>(stripe);
      }
    });
    return is_done;
  }

 private:
  struct Stripe {
    int64_t table, tables;
    Range columns;
  };

  template <class Number>
  static constexpr bool kIsInPlace =
      std::is_same_v<Number, Stored> && !Totals<Reduction>::kHasSeconds &&
      std::is_same_v<decltype(Reduction::Rule::finish), Unchanged>;

  // By all the threads together, if a stripe is no run of memory or if stripes are few.
  bool is_cleared_first() const {
    return stripes_.per_table > 1 || stripes_.count < ColumnStripes::kEnough;
  }

  Totals<Reduction, Stored> in_place(int64_t address) const { return {result_ + address}; }

  // Returns false, and leaves the stripe unfinished, if a chain may be too long for a Number.
  template <class Number>
  bool reduce(Stripe stripe) const {
    const int64_t width = stripe.columns.size(), size = stripe.tables * size_ * slice_;
    const int64_t address = stripe.table * size_ * slice_ * pitch_ + stripe.columns.begin;
    if constexpr (kIsInPlace<Number>) {
      if (!is_cleared_first()) start_run(reduction_, in_place(address), size * width);
      return follow(stripe, in_place(address), pitch_);
    } else {
      const int64_t padded = size * width + kLanes<Number>;
      const ScratchTotals<Reduction, Number> totals(padded);
      start_run(reduction_, totals.view(), padded);
      if (!follow(stripe, totals.view(), width)) return false;
      const int64_t run = width == pitch_ ? size : 1;
      for (int64_t bin = 0; bin < size; bin += run)
        write(totals.view().from(bin * width), address + bin * pitch_, run * width);
      return true;
    }
  }

  // The totals' rows are `pitch` apart.
  template <class Number>
  bool follow(Stripe stripe, Totals<Reduction, Number> totals, int64_t pitch) const {
    const int64_t width = stripe.columns.size();
    const bool watches = Reduction::kDrifts && sizeof(Number) == 4 && rows_ > kShortChain;
    const ChainWatch watch(watches ? rows_ * width : 0);
    if (width < pitch_) return follow_columns(stripe, totals, pitch, watch);

    const Range tables{stripe.table, stripe.table + stripe.tables};
    const bool is_near =
        size_ * width * int64_t{sizeof(Number)} <= kNearBytes && !is_cleared_first();
    const auto merge = [&](const Slots& slots, int64_t first) __attribute__((noinline)) {
      if (slice_ > 1) {
        merge_slices(totals, slots, first);
        return true;
      }
      Number cells[kBlock];
      has_bag_ ? load_bags(cells, first, slots.count)
               : load_run(cells, updates_ + first, slots.count, kStreamAhead);
      return merge_slots(reduction_, totals, slots, cells, watch);
    };
    return plain_block_ > 0 ? follow_plain(tables, is_near, merge)
                            : follow_located(tables, is_near, merge);
  }

  // These two call merge(slots, first update) on blocks of whole tables' lookups.
  template <class Merge>
  bool follow_plain(Range tables, bool is_near, const Merge& merge) const {
    const int64_t lookups = geometry_.lookups, last = tables.end * lookups;
    for (int64_t first = tables.begin * lookups; first < last;) {
      const int64_t table = first / lookups;
      const int64_t left = (lookups <= kBlock ? last : (table + 1) * lookups) - first;
      const Slots slots{.list = static_cast<const int64_t*>(indices_) + first,
                        .count = least(left, plain_block_),
                        .prefetched = is_near ? 0 : least(left, plain_block_ + kLead),
                        .shift = (table - tables.begin) * size_ * pitch_,
                        .row = kTracks ? first % lookups / pitch_ : 0,
                        .rows = rows_,
                        .width = pitch_,
                        .limit = static_cast<uint64_t>(size_),
                        .scale = static_cast<uint64_t>(pitch_),
                        .shifts = shifts_};
      if (!merge(slots, first)) return false;
      first += slots.count;
    }
    return true;
  }

  template <class Merge>
  bool follow_located(Range tables, bool is_near, const Merge& merge) const {
    const Range slices{tables.begin * geometry_.lookups, tables.end * geometry_.lookups};
    return BlockWalk(geometry_, 1, indices_).run(slices, kBlock, [&](const Block& block) {
      return merge({.list = block.addresses,
                    .count = block.count,
                    .prefetched = is_near ? 0 : block.count + kLead,
                    .shift = block.base - tables.begin * size_ * pitch_ * slice_,
                    .row = block.first_lookup / pitch_,
                    .column = block.first_lookup % pitch_,
                    .rows = rows_,
                    .width = pitch_},
                   block.first_slice);
    });
  }

  // For a stripe that has only some of its table's.
  template <class Number>
  bool follow_columns(Stripe stripe, Totals<Reduction, Number> totals, int64_t pitch,
                      const ChainWatch& watch) const {
    IndexRule rule = geometry_.index;
    rule.columns = pitch;
    rule = rule.in_bins();
    rule.columns = pitch_;
    const int64_t width = stripe.columns.size();
    const int64_t first_row = stripe.table / geometry_.outer.count() * rows_;
    int64_t list[kBlock];
    Number cells[kBlock];
    for (int64_t row = 0; row < rows_; row += kBlock / width) {
      const int64_t count = least(kBlock / width, rows_ - row);
      const int64_t first = (stripe.table * rows_ + row) * pitch_ + stripe.columns.begin;
      locate_stripe(rule, indices_, Range{0, count}.shifted(first_row + row), stripe.columns, list);
      if (has_bag_) load_bags(cells, first, count * width);
      for (int64_t i = 0; i < count && !has_bag_; ++i) {
        load_run(cells + i * width, updates_ + first + i * pitch_, width,
                 count * pitch_ * sizeof(Stored));
      }
      const Slots slots{.list = list,
                        .count = count * width,
                        .prefetched = count * width,
                        .row = row,
                        .rows = rows_,
                        .width = width};
      if (!merge_slots(reduction_, totals, slots, cells, watch)) return false;
    }
    return true;
  }

  template <class Number>
  void merge_slices(Totals<Reduction, Number> totals, const Slots& slots, int64_t first) const {
    if constexpr (std::is_same_v<Reduction, Summation<Number>>) {
      const int64_t width = slice_;
      for (int64_t i = 0; i < slots.count; ++i) {
        if (slots.list[i] == IndexRule::kNowhere) continue;
        const int64_t slice = has_bag_ ? (first + i) / geometry_.lookups : first + i;
        merge_cells(reduction_, totals.from(slots.list[i] + slots.shift), updates_ + slice * width,
                    width, kStreamAhead);
      }
    }
  }

  // The one update of each lookup's table.
  template <class Number>
  void load_bags(Number* to, int64_t first, int64_t count) const {
    const int64_t lookups = geometry_.lookups;
    for (int64_t table = first / lookups, i = 0; i < count; ++table) {
      const Number update = load_one<Number>(updates_ + table);
      for (const int64_t end = least((table + 1) * lookups - first, count); i < end; ++i)
        to[i] = update;
    }
  }

  template <class Number>
  TORCH_OPS_INLINE static void load_run(Number* to, const Stored* from, int64_t count,
                                        int64_t ahead) {
    int64_t i = 0;
    for (; i + kLanes<Number> <= count; i += kLanes<Number>) {
      prefetch(from + i, ahead);
      store(to + i, load_as<Vec<Number>>(from + i));
    }
    for (; i < count; ++i) to[i] = load_one<Number>(from + i);
  }

  template <class Number>
  void write(Totals<Reduction, Number> totals, int64_t address, int64_t count) const {
    constexpr int N = kLanes<Number>;
    for (int64_t i = 0; i < count; i += N) {
      const auto stored = narrow<Stored>(reduction_.finish(totals.template get<N>(i), 0));
      i + N <= count ? store(result_ + address + i, stored)
                     : store_first(result_ + address + i, stored, count - i);
    }
    if constexpr (kTracks) {
      if (winners_ != nullptr)
        std::memcpy(winners_ + address, totals.seconds, count * sizeof(int64_t));
    }
  }

  Reduction reduction_;
  GatherGeometry geometry_;
  ColumnStripes stripes_;
  const Stored* updates_;
  const void* indices_;
  Stored* result_;
  int64_t* winners_;
  int64_t rows_, size_;  // in a table of the updates, and of the result
  int64_t pitch_, slice_;
  bool has_bag_;
  // Plain indices are used as they are, in blocks of whole rows or of whole tables.
  int64_t plain_block_ = 0;
  int64_t shifts_[kBlock + kLead] = {};
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
