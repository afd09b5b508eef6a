// The unsorted scatter's loops for sums of a few elements at a time. Its general loop runs out of
// registers, and takes two or three times as long.
#pragma once

#include "cpu/index/scatter/positions.isa.h"
#include "cpu/index/scatter/unsorted_plan.h"
#include "cpu/reduce/elementwise.isa.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Notices if some total may have had more than kShortChain merges. Several totals hash to one
// counter, so that the counters stay in cache. So it may report a long chain where there is none,
// but never misses one.
struct ChainCounters {
  static_assert(kShortChain == 1 << 7, "a counter's top bit tells");

  uint8_t* counters;  // 2^bits of them, or null
  int bits;
  uint8_t seen = 0;

  TORCH_OPS_INLINE void count(uint64_t total) {
    seen |= ++counters[(total ^ total >> bits) & ((uint64_t{1} << bits) - 1)];
  }
  TORCH_OPS_INLINE bool all_are_short() const { return seen < kShortChain; }
};

template <class Stored>
class ElementSums {
 public:
  ElementSums(const GatherGeometry& geometry, const UnsortedPlan& plan, const Stored* updates,
              const void* indices)
      : geometry_(geometry), plan_(plan), updates_(updates), indices_(indices) {}

  bool suits(Stripe stripe, Range rows) const {
    constexpr int64_t kManyRows = 64, kManyLookups = 1024;
    const int64_t together =
        plan_.slice == 1 ? least(geometry_.outer.count(), UnsortedPlan::kMostTogether) : 1;
    return (rows.size() * together >= kManyRows ||
            rows.size() * stripe.columns.size() >= kManyLookups) &&
           plan_.slice <= (plan_.columns == 1 ? UnsortedPlan::kMostTogether : 1);
  }

  // Into totals of [tables][size][pitch]. Returns false if a chain may have grown too long.
  template <class Number>
  bool add(Stripe stripe, Range rows, Number* totals, int64_t pitch, bool counts_chains) const {
    if (plan_.columns == 1) return add_vectors(stripe.tables, rows, totals, counts_chains);
    if constexpr (std::is_same_v<Number, float>) {
      if (counts_chains) return add_columns<true>(stripe, rows, totals, pitch);
    }
    return add_columns<false>(stripe, rows, totals, pitch);
  }

  // Two threads count half of the one list each.
  bool all_chains_are_short() const {
    uint8_t seen[2];
    parallel_for(2, 2 * plan_.rows, [&](Range halves) {
      for (int64_t half = halves.begin; half < halves.end; ++half)
        seen[half] = count_chains(0, {plan_.rows * half / 2, plan_.rows * (half + 1) / 2});
    });
    return (seen[0] | seen[1]) < kShortChain / 2;
  }

 private:
  // For a single column. It returns what ChainCounters have seen.
  uint8_t count_chains(int64_t entry, Range rows) const {
    const int bits = bits_for(plan_.rows / 16 + 1);
    const Scratch<uint8_t> counters(int64_t{1} << bits, kZeroed);
    ChainCounters chains{counters.data(), bits};
    Positions positions(geometry_, indices_);
    for (int64_t first = rows.begin; first < rows.end; first += Positions::kMost) {
      const int64_t count = least(Positions::kMost, rows.end - first);
      const int64_t* const block = positions.of(entry * plan_.rows + first, count, 1);
      _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; ++i) chains.count(block[i]);
    }
    return chains.seen;
  }

  // With one column, as for a graph's degrees.
  template <class Number>
  bool add_vectors(Range tables, Range rows, Number* totals, bool counts_chains) const {
    constexpr int kMost = UnsortedPlan::kMostTogether;
    const int64_t outers = geometry_.outer.count();
    for (int64_t table = tables.begin; table < tables.end;) {
      const int64_t entry = table / outers, end = least((entry + 1) * outers, tables.end);
      if (counts_chains && count_chains(entry, rows) >= kShortChain) return false;
      while (table < end) {
        const int64_t together = plan_.slice == 1 ? least(end - table, kMost) : 1;
        with_constant<1, 2, 3, kMost>(greatest(together, plan_.slice), [&](auto count) {
          together == 1 ? add_together<1, count>(entry, table, rows, totals)
                        : add_together<count, 1>(entry, table, rows, totals);
        });
        table += together;
        totals += together * plan_.size * plan_.slice;
      }
    }
    return true;
  }

  // Tables that share their indices do not wait for each other's sums.
  template <int kTables, int kSlice, class Number>
  __attribute__((noinline)) void add_together(int64_t entry, int64_t table, Range rows,
                                              Number* totals) const {
    const auto size = static_cast<uint64_t>(plan_.size);
    const int64_t step = geometry_.bags == 1 ? 0 : kSlice, pitch = geometry_.slices() * kSlice;
    const Stored* update = updates_ + table * pitch + rows.begin * step;
    const auto add = [&](int64_t position, int64_t, auto length) TORCH_OPS_LAMBDA_INLINE {
      constexpr int kCount = decltype(length)::value;
      const Stored* const own = std::exchange(update, update + kCount * step);
      if (static_cast<uint64_t>(position) >= size) [[unlikely]]
        return;
      TORCH_OPS_UNROLL for (int each = 0; each < kTables; ++each) {
        for_each_vector<kLanes<Number>>(kSlice, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
          using V = Vec<Number, lanes>;
          V sum = load_as<V>(own + each * pitch + i);
          TORCH_OPS_UNROLL for (int later = 1; later < kCount; ++later) {
            sum = VectorMath::plus(sum, load_as<V>(own + each * pitch + later * step + i));
          }
          Number* const total = totals + (each * size + position) * kSlice + i;
          store(total, VectorMath::plus(load<V>(total), sum));
        });
      }
    };
    const bool is_cold = plan_.is_far || (geometry_.starts_from_result && plan_.size > plan_.rows);
    Positions positions(geometry_, indices_);
    for (int64_t first = rows.begin; first < rows.end; first += Positions::kMost) {
      const int64_t count = least(Positions::kMost, rows.end - first);
      const int64_t* const block = positions.of(entry * plan_.rows + first, count, 1);
      for (int64_t i = 0; is_cold && i < count; ++i)
        prefetch(totals, static_cast<uint64_t>(block[i]) * kSlice * sizeof(Number));
      for_each_run(block, count, add);
    }
  }

  // With an index for each element. A stripe's rows are short, so it prefetches them.
  template <bool kCountsChains, class Number>
  __attribute__((noinline)) bool add_columns(Stripe stripe, Range rows, Number* totals,
                                             int64_t pitch) const {
    const auto size = static_cast<uint64_t>(plan_.size);
    const int64_t columns = plan_.columns, width = stripe.columns.size();
    const int64_t block_rows = Positions::kMost / width, lead = 3 * block_rows * columns;
    const int64_t step = geometry_.bags == 1 ? 0 : 1;
    const int bits = bits_for(rows.size() * width / 16 + 1);
    const Scratch<uint8_t> counters(kCountsChains ? int64_t{1} << bits : 0, kZeroed);
    ChainCounters chains{counters.data(), bits};
    Positions positions(geometry_, indices_), upcoming(geometry_, indices_);
    for (int64_t table = stripe.tables.begin; table < stripe.tables.end; ++table) {
      const int64_t list = table / geometry_.outer.count() * geometry_.lookups;
      for (int64_t first = rows.begin; first < rows.end; first += block_rows) {
        const int64_t count = least(block_rows, rows.end - first);
        const int64_t lookup = first * columns + stripe.columns.begin;
        const auto [block, next] = positions.rows_of(list + lookup, count, width);
        const Stored* row = updates_ + (step == 0 ? table : table * geometry_.lookups + lookup);
        const int64_t later_count = plan_.is_far ? least(block_rows, rows.end - first - count) : 0;
        const auto later = upcoming.rows_of(list + lookup + count * columns, later_count, width);
        for (int64_t i = 0; i < count; ++i, row += step * columns) {
          const int64_t* const own = block + i * next;
          if (i < later_count) {
            const int64_t* const far = later.positions + i * later.pitch;
            _Pragma("GCC unroll 4") for (int64_t column = 0; column < width; ++column) prefetch(
                totals + column, static_cast<uint64_t>(far[column]) * pitch * sizeof(Number));
          }
          const auto add = [&](int64_t column) TORCH_OPS_LAMBDA_INLINE {
            const int64_t position = load_once(own + column);
            if (static_cast<uint64_t>(position) >= size) [[unlikely]]
              return;
            const int64_t bin = position * pitch + column;
            using V = Vec<Number, 1>;
            store(totals + bin,
                  VectorMath::plus(load<V>(totals + bin), load_as<V>(row + step * column)));
            if constexpr (kCountsChains) chains.count(bin);
          };
          constexpr int kGroup = kCacheLine / sizeof(int64_t);
          int64_t column = 0;
          for (; column + kGroup <= width; column += kGroup) {
            prefetch(row + step * column, lead * sizeof(Stored));
            prefetch(own + column, lead * sizeof(int64_t));
            TORCH_OPS_UNROLL for (int j = 0; j < kGroup; ++j) add(column + j);
          }
          for (; column < width; ++column) add(column);
        }
        if (!chains.all_are_short()) return false;
      }
      totals += plan_.size * pitch;
    }
    return true;
  }

  const GatherGeometry& geometry_;
  const UnsortedPlan& plan_;
  const Stored* updates_;
  const void* indices_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
