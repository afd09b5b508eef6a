// The scatter of narrow slices, for which sorting would cost more than the work itself. A thread
// takes a stripe (see unsorted_plan.h), and merges each update into its bin's total, in order.
#pragma once

#include "cpu/index/scatter/element_sums.isa.h"
#include "cpu/index/scatter/means.isa.h"
#include "cpu/reduce/elementwise.isa.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// A max or a min must be a Contest, which keeps the row that won, and needs slices of one element.
// A sum may be averaged. There are no bags, or else all of a table's lookups share one update.
template <class Reduction, class Stored>
  requires(!Reduction::kDivides && Reduction::kSelects == Reduction::kTracksOffsets)
class UnsortedScatter {
  using Short = typename Reduction::Number;
  using Long = std::conditional_t<std::is_integral_v<Short>, int64_t, double>;
  static_assert(!Reduction::kTracksOffsets || sizeof(Short) == sizeof(int64_t));
  static constexpr bool kAdds = std::is_same_v<Reduction, Summation<Short>>;
  static constexpr bool kCanBeInPlace = kAdds && std::is_same_v<Short, Stored>;

 public:
  UnsortedScatter(const Reduction& reduction, bool averages, const GatherGeometry& geometry,
                  const Stored* updates, const void* indices, Stored* result,
                  int64_t* winners = nullptr)
      : reduction_(reduction),
        geometry_(geometry),
        plan_(geometry, kCanBeInPlace && !averages, Reduction::kDrifts && !averages),
        averages_(averages),
        updates_(updates),
        indices_(indices),
        result_(result),
        winners_(winners) {}

  // Returns false if the lookups have to be grouped after all. The result is then unfinished, or
  // untouched if it was to be started from.
  bool run() {
    if (plan_.fits && plan_.counts_first && !element_sums().all_chains_are_short())
      plan_.give_up_short_totals();
    if (!plan_.fits || (averages_ && plan_.means_outweigh_groups())) return false;
    announce(Strategy::unsorted);
    const Scratch<int32_t> counts(averages_ ? geometry_.batch.count() * geometry_.index.bins() : 0);
    if (averages_) count_lookups(counts_ = counts.data());
    if (plan_.pieces > 1 && !plan_.is_in_place) return reduce_in_pieces();
    if (plan_.is_cleared_first && !geometry_.starts_from_result)
      fill_in_parallel(result_, 0, plan_.tables * table_size() * sizeof(Stored));
    bool is_done = true;
    const int64_t pieces = plan_.pieces;
    parallel_for(plan_.stripes * pieces, plan_.stripe_work / pieces, [&](Range jobs) {
      for (int64_t job = jobs.begin; job < jobs.end; ++job) {
        const Stripe stripe = plan_.stripe(job / pieces);
        const bool tries_short = plan_.tries_short && !averages_;
        if (tries_short && try_short(stripe, plan_.rows_of(job % pieces))) continue;
        if (tries_short && !plan_.may_retry && !geometry_.starts_from_result)
          return __atomic_store_n(&is_done, false, __ATOMIC_RELAXED);
        reduce_in_scratch<Long>(stripe, /*counts_chains=*/false);
      }
    });
    return is_done;
  }

 private:
  ElementSums<Stored> element_sums() const { return {geometry_, plan_, updates_, indices_}; }

  // Tables that share their indices share their counts.
  void count_lookups(int32_t* counts) const {
    GatherGeometry thin = geometry_;
    thin.outer = thin.slice = {};
    thin.bags = 1;
    thin.starts_from_result = false;
    const Scratch<int32_t> ones(thin.tables());
    for (int64_t table = 0; table < thin.tables(); ++table) ones[table] = 1;
    scatter_sum(thin, Element::int32, ones.data(), indices_, /*bag_offsets=*/nullptr, counts);
  }

  int64_t table_size() const { return plan_.size * plan_.columns * plan_.slice; }

  int64_t address_of(Stripe stripe) const {
    return stripe.tables.begin * table_size() + stripe.columns.begin * plan_.slice;
  }

  // These two return false if a chain may have grown too long.
  bool try_short(Stripe stripe, Range rows) const {
    if constexpr (kCanBeInPlace) {
      if (plan_.is_in_place) {
        const Totals<Reduction> totals{result_ + address_of(stripe)};
        // A failed attempt would spoil the values that the result started with.
        if (geometry_.starts_from_result && plan_.counts_chains)
          return has_short_chains(stripe, totals) &&
                 merge_rows(stripe, rows, totals, plan_.columns, false);
        if (!plan_.is_cleared_first && !geometry_.starts_from_result)
          start_run(reduction_, totals, stripe.tables.size() * table_size());
        return merge_rows(stripe, rows, totals, plan_.columns, plan_.counts_chains);
      }
    }
    return reduce_in_scratch<Short>(stripe, plan_.counts_chains);
  }

  bool has_short_chains(Stripe stripe, Totals<Reduction> totals) const {
    if constexpr (!Reduction::kDrifts) return true;
    const int64_t width = stripe.columns.size();
    const int bits = bits_for(stripe.tables.size() * plan_.rows * width / 16 + 1);
    const Scratch<uint8_t> counters(int64_t{1} << bits, kZeroed);
    ChainCounters chains{counters.data(), bits};
    for_each_update(stripe, {0, plan_.rows}, width, plan_.columns, totals, chains,
                    [&](int64_t bin, int64_t, int64_t)
                        TORCH_OPS_LAMBDA_INLINE { chains.count(bin); });
    return chains.all_are_short();
  }

  // Totals that will be added to the result start at -0, which unlike +0 changes no value.
  template <class Number>
  void start(Totals<Reduction, Number> totals, int64_t count) const {
    if (!geometry_.starts_from_result) return start_run(reduction_, totals, count);
    for_each_vector<kLanes<Number>>(count, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
      store(totals.firsts + i, VectorMath::constant<Vec<Number, lanes>>(static_cast<Number>(-0.0)));
    });
  }

  template <class Number>
  bool reduce_in_scratch(Stripe stripe, bool counts_chains) const {
    const int64_t padded = plan_.stripe_totals + kLanes<Number>;
    const ScratchTotals<Reduction, Number> totals(padded);
    start(totals.view(), padded);
    if (!merge_rows(stripe, {0, plan_.rows}, totals.view(), stripe.columns.size(), counts_chains))
      return false;
    write(stripe, totals.view());
    return true;
  }

  bool reduce_in_pieces() const {
    const int64_t pieces = plan_.pieces,
                  pitch = round_up(plan_.stripe_totals, kCacheLine) + kCacheLine;
    const ScratchTotals<Reduction, Long> all(plan_.stripes * pieces * pitch);
    parallel_for(plan_.stripes * pieces, plan_.stripe_work / pieces, [&](Range jobs) {
      for (int64_t job = jobs.begin; job < jobs.end; ++job) {
        const Stripe stripe = plan_.stripe(job / pieces);
        const auto totals = all.view().from(job * pitch);
        start(totals, pitch);
        merge_rows(stripe, plan_.rows_of(job % pieces), totals, stripe.columns.size(), false);
      }
    });
    parallel_for(plan_.stripes, pieces * pitch, [&](Range numbers) {
      for (int64_t number = numbers.begin; number < numbers.end; ++number) {
        const auto totals = all.view().from(number * pieces * pitch);
        for (int64_t piece = 1; piece < pieces; ++piece)
          merge_totals(reduction_, totals, totals.from(piece * pitch), plan_.stripe_totals);
        write(plan_.stripe(number), totals);
      }
    });
    return true;
  }

  // Merges these rows of the stripe into totals of [tables][size][pitch][slice].
  template <class Number>
  __attribute__((noinline)) bool merge_rows(Stripe stripe, Range rows,
                                            Totals<Reduction, Number> totals, int64_t pitch,
                                            bool counts_chains) const {
    if constexpr (kAdds) {
      if (element_sums().suits(stripe, rows))
        return element_sums().add(stripe, rows, totals.firsts, pitch, counts_chains);
    }
    const int bits = bits_for(rows.size() * stripe.columns.size() / 16 + 1);
    const Scratch<uint8_t> counters(counts_chains ? int64_t{1} << bits : 0, kZeroed);
    ChainCounters chains{counters.data(), bits};
    const Reduction reduction = reduction_;
    const int64_t slice = plan_.slice;
    const auto count_chain = [&](int64_t bin) TORCH_OPS_LAMBDA_INLINE {
      if (Reduction::kDrifts && sizeof(Number) == 4 && chains.counters != nullptr)
        chains.count(bin);
    };

    if constexpr (!Reduction::kSelects) {
      if (slice > 1) {
        for_each_update(stripe, rows, stripe.columns.size(), pitch, totals, chains,
                        [&](int64_t bin, int64_t update, int64_t) TORCH_OPS_LAMBDA_INLINE {
                          merge_cells(reduction, totals.from(bin * slice),
                                      updates_ + update * slice, slice, kStreamAhead);
                          count_chain(bin);
                        });
        return chains.all_are_short();
      }
    }
    using V = Vec<Number, 1>;
    const auto merge = [&, updates = updates_](int64_t bin, int64_t update,
                                               int64_t row) TORCH_OPS_LAMBDA_INLINE {
      using Offset = typename Reduction::template Offset<V>;
      const auto later =
          reduction.lift(load_as<V>(updates + update), Offset{static_cast<LaneOf<Offset>>(row)});
      if constexpr (Reduction::kSelects) {  // in a crowded bin, nearly all lose
        if (later.first[0] < totals.firsts[bin]) [[likely]]
          return;
      }
      totals.set(bin, reduction.merge(totals.template get<1>(bin), later));
      count_chain(bin);
    };
    constexpr std::integral_constant<int64_t, 1> kOne;
    plan_.columns == 1
        ? for_each_update(stripe, rows, kOne, kOne, totals, chains, merge)
        : for_each_update(stripe, rows, stripe.columns.size(), pitch, totals, chains, merge);
    return chains.all_are_short();
  }

  // Calls merge(bin, slice of the updates, row) for each lookup that has a bin, a block of rows at
  // a time. It stops early if `chains` grow too long. The width and the pitch may be constants.
  template <class Size, class Number, class Merge>
  TORCH_OPS_INLINE void for_each_update(Stripe stripe, Range rows, Size width, Size pitch,
                                        Totals<Reduction, Number> totals,
                                        const ChainCounters& chains, const Merge& merge) const {
    const int64_t columns = plan_.columns, lookups = geometry_.lookups,
                  outers = geometry_.outer.count();
    const int64_t size = plan_.size, slice = plan_.slice, block_rows = Positions::kMost / width;
    const int64_t step = geometry_.bags == 1 ? 0 : 1;  // from one lookup's update to the next's
    const bool is_far = plan_.is_far || width < columns;
    Positions positions(geometry_, indices_);

    // Small tables share a block. Either each has indices of its own, or all have the same.
    const bool are_small = lookups <= Positions::kMost && width == columns;
    for (Range tables{0, stripe.tables.begin}; tables.end < stripe.tables.end;) {
      const int64_t batch = floor_div(tables.end, outers);
      const int64_t most = !are_small   ? 1
                           : outers > 1 ? (batch + 1) * outers - tables.end
                                        : Positions::kMost / lookups;
      tables = {tables.end, least(tables.end + most, stripe.tables.end)};
      for (int64_t first = rows.begin; first < rows.end && chains.all_are_short();
           first += block_rows) {
        const int64_t end = least(first + block_rows, rows.end),
                      lookup = first * columns + stripe.columns.begin;
        const int64_t* const block = positions.of(
            batch * lookups + lookup, (end - first) * (outers > 1 ? 1 : tables.size()), width);
        const auto visit = [&](const auto& body) TORCH_OPS_LAMBDA_INLINE {
          const int64_t* next = block;
          for (int64_t table = tables.begin; table < tables.end; ++table) {
            const int64_t first_bin = (table - stripe.tables.begin) * size * pitch;
            int64_t update = step == 0 ? table : table * lookups + lookup;
            for (int64_t row = first; row < end; ++row, update += step * columns) {
              for (int64_t column = 0; column < width; ++column) {
                const int64_t position = load_once(next++);
                if (static_cast<uint64_t>(position) < static_cast<uint64_t>(size)) [[likely]]
                  body(first_bin + position * pitch + column, update + step * column, row);
              }
            }
            if (outers > 1) next = block;
          }
        };
        if (is_far) {
          visit([&](int64_t bin, int64_t update, int64_t) TORCH_OPS_LAMBDA_INLINE {
            prefetch(totals.firsts + bin * slice, 0);
            if constexpr (Reduction::kTracksOffsets) prefetch(totals.seconds + bin, 0);
            prefetch(updates_ + update * slice, 0);
          });
        }
        visit(merge);
      }
    }
  }

  void write_means(Stripe stripe, const Long* totals) const {
    const int64_t columns = plan_.columns, slice = plan_.slice, width = stripe.columns.size();
    const int64_t run = width == columns ? plan_.size * columns : width;  // of neighbouring bins
    for (int64_t table = stripe.tables.begin; table < stripe.tables.end; ++table) {
      for (int64_t bin = stripe.columns.begin; bin < plan_.size * columns;
           bin += greatest(run, columns), totals += run * slice) {
        const int32_t* const counts =
            counts_ + table / geometry_.outer.count() * plan_.size * columns + bin;
        Stored* const result = result_ + table * table_size() + bin * slice;
        divide_run(geometry_, totals, counts, run, result);
      }
    }
  }

  template <class Number>
  void write(Stripe stripe, Totals<Reduction, Number> totals) const {
    if constexpr (kAdds && std::is_same_v<Number, Long>) {
      if (averages_) return write_means(stripe, totals.firsts);
    }
    const int64_t width = stripe.columns.size() * plan_.slice, pitch = plan_.columns * plan_.slice;
    const int64_t bins = stripe.tables.size() * plan_.size, run = width == pitch ? bins : 1;
    for (int64_t bin = 0; bin < bins; bin += run) {
      const int64_t address = address_of(stripe) + bin * pitch;
      const auto own = totals.from(bin * width);
      write_run(reduction_, own, run * width, 0, result_ + address, geometry_.starts_from_result);
      if constexpr (Reduction::kTracksOffsets) {
        if (winners_ != nullptr)
          std::memcpy(winners_ + address, own.seconds, run * width * sizeof(int64_t));
      }
    }
  }

  Reduction reduction_;
  const GatherGeometry& geometry_;
  UnsortedPlan plan_;
  bool averages_;
  int32_t* counts_ = nullptr;  // [batch][size][columns]
  const Stored* updates_;
  const void* indices_;
  Stored* result_;
  int64_t* winners_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
