// Reduces slices into the bins that their indices name, without atomics. One thread starts a bucket
// of bins and merges its entries in index order. A crowded bucket is cut into pieces whose totals
// are then merged in order, so skewed indices still use every thread. scatter_plan.h says where the
// cuts are.
#pragma once

#include "cpu/index/buckets.isa.h"
#include "cpu/index/elementwise.isa.h"
#include "cpu/index/scatter_plan.h"
#include "cpu/reduce/short_chain.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Entries are not counted, so there is no divisor.
template <class Reduction, class Stored>
  requires(!Reduction::kDivides && !Reduction::kSelects)
class Scatter {
  using ShortNumber = typename Reduction::Number;
  using LongNumber =
      std::conditional_t<Reduction::kDrifts, double, ShortNumber>;  // for chains that may be long

 public:
  Scatter(const Reduction& reduction, const GatherGeometry& geometry, const Stored* source,
          const void* indices, const int64_t* offsets, Stored* result)
      : reduction_(reduction),
        plan_(geometry, sizeof(ShortNumber)),
        source_(source),
        result_(result),
        source_slices_(geometry.slices()),
        outers_(geometry.outer.count()),
        bins_(geometry.index.bins()),
        width_(geometry.slice.count()),
        totals_size_(round_up(plan_.bucket_bins * plan_.columns, kLanes<ShortNumber>) +
                     kLanes<ShortNumber>),
        buckets_(geometry, indices, offsets, plan_.bin_bits, plan_.sorts) {}

  void run() const {
    const int64_t targets = plan_.targets_per_bucket;
    // Threads take equal shares of the cost: bins to clear plus entries to merge.
    const Scratch<int64_t> first_cost(buckets_.count + 1);
    const Scratch<int64_t> first_partial(buckets_.count + 1);
    first_cost[0] = first_partial[0] = 0;
    for (int64_t bucket = 0; bucket < buckets_.count; ++bucket) {
      const int64_t jobs = pieces(bucket) * targets;
      first_cost[bucket + 1] = first_cost[bucket] + jobs * job_cost(bucket);
      first_partial[bucket + 1] = first_partial[bucket] + (pieces(bucket) > 1 ? jobs : 0);
    }
    const ScratchTotals<Reduction, LongNumber> partials(first_partial[buckets_.count] *
                                                        totals_size_);
    const auto partial = [&](int64_t bucket, int64_t job) {
      return partials.view().from((first_partial[bucket] + job) * totals_size_);
    };

    parallel_for(first_cost[buckets_.count], plan_.columns, [&](Range share) {
      for (int64_t bucket = 0; bucket < buckets_.count && first_cost[bucket] < share.end;
           ++bucket) {
        if (first_cost[bucket + 1] <= share.begin) continue;
        const int64_t count = pieces(bucket);
        const Range jobs = Range{ceil_div(share.begin - first_cost[bucket], job_cost(bucket)),
                                 ceil_div(share.end - first_cost[bucket], job_cost(bucket))}
                               .clipped(count * targets);
        if (count > 1) {
          for (int64_t job = jobs.begin; job < jobs.end; ++job) {
            reduce(locate(bucket, job / count), piece(bucket, job % count), partial(bucket, job),
                   plan_.columns);
          }
        } else if (Reduction::kDrifts && buckets_.may_repeat_a_bin(bucket, kShortChain)) {
          finish<LongNumber>(bucket, jobs);
        } else {
          finish<ShortNumber>(bucket, jobs);
        }
      }
    });

    if (first_partial[buckets_.count] == 0) return;
    parallel_for(buckets_.count * targets, totals_size_, [&](Range items) {
      for (int64_t item = items.begin; item < items.end; ++item) {
        const int64_t bucket = item / targets;
        const int64_t count = pieces(bucket);
        if (count == 1) continue;
        const Target target = locate(bucket, item % targets);
        const auto totals = partial(bucket, item % targets * count);
        for (int64_t i = 1; i < count; ++i) {
          merge_totals(reduction_, totals, totals.from(i * totals_size_),
                       target.bins * plan_.columns);
        }
        write(target, totals);
      }
    });
  }

 private:
  // One bucket's bins, for one outer position and one strip of columns.
  struct Target {
    const Stored* source;
    Stored* result;
    int64_t bins;
    int64_t columns;
  };

  int64_t pieces(int64_t bucket) const {
    return greatest(buckets_.range(bucket).size() / plan_.piece_entries, 1);
  }

  // The last piece takes the remainder.
  Range piece(int64_t bucket, int64_t i) const {
    const Range all = buckets_.range(bucket);
    const int64_t begin = all.begin + i * plan_.piece_entries;
    return {begin, i + 1 == pieces(bucket) ? all.end : begin + plan_.piece_entries};
  }

  int64_t job_cost(int64_t bucket) const {
    return plan_.bucket_bins + buckets_.range(bucket).size() / pieces(bucket);
  }

  Target locate(int64_t bucket, int64_t number) const {
    const int64_t table = bucket / buckets_.per_batch * outers_ + number / plan_.strips;
    const int64_t bin = bucket % buckets_.per_batch << plan_.bin_bits;
    const int64_t column = number % plan_.strips * plan_.columns;
    return {source_ + table * source_slices_ * width_ + column,
            result_ + (table * bins_ + bin) * width_ + column,
            least(plan_.bucket_bins, bins_ - bin), least(plan_.columns, width_ - column)};
  }

  // Sets `totals`, whose bins are `pitch` apart, to the totals of these entries.
  template <class Number>
  void reduce(Target target, Range range, Totals<Reduction, Number> totals, int64_t pitch) const {
    if (pitch == plan_.columns) {
      start_run(reduction_, totals, target.bins * pitch);
    } else {
      for (int64_t bin = 0; bin < target.bins; ++bin)
        start_run(reduction_, totals.from(bin * pitch), target.columns);
    }
    buckets_.for_each_list(range, [&](Buckets::List list) {
      merge_list(list, target.source, target.columns, totals, pitch);
    });
  }

  template <class Number>
  void merge_list(Buckets::List list, const Stored* source, int64_t columns,
                  Totals<Reduction, Number> totals, int64_t pitch) const {
    const Buckets::Entry* const entries = list.entries;
    const Reduction reduction = reduction_;
    const int bin_bits = plan_.bin_bits;
    const uint64_t bin_mask = (uint64_t{1} << bin_bits) - 1;
    const int64_t width = width_;
    if (width == 1) {
      for (int64_t i = 0; i < list.size; ++i) {
        const auto bin = static_cast<int64_t>(entries[i] & bin_mask);
        const auto later =
            reduction.lift(load_as<Vec<Number, 1>>(source + (entries[i] >> bin_bits)));
        totals.set(bin, reduction.merge(totals.template get<1>(bin), later));
      }
      return;
    }
    constexpr auto kBytes = static_cast<int64_t>(sizeof(Stored));
    const int64_t lead =
        ceil_div(Buckets::kReadableBeyond, ceil_div(plan_.columns * kBytes, kCacheLine));
    for (int64_t i = 0; i < list.size; ++i) {
      const auto slice = static_cast<int64_t>(entries[i] >> bin_bits);
      const auto upcoming = static_cast<int64_t>(entries[i + lead] >> bin_bits);
      merge_cells(reduction, totals.from((entries[i] & bin_mask) * pitch), source + slice * width,
                  columns, (upcoming - slice) * width * kBytes);
    }
  }

  template <class Number>
  void write(Target target, Totals<Reduction, Number> totals) const {
    finish_run(reduction_, totals, target.bins * plan_.columns);
    if (plan_.strips == 1) return store_run(target.result, totals.firsts, target.bins * width_);
    for (int64_t bin = 0; bin < target.bins; ++bin) {
      store_run(target.result + bin * width_, totals.firsts + bin * plan_.columns, target.columns);
    }
  }

  // For a bucket of one piece. Totals wider than the result are rounded once.
  template <class Number>
  void finish(int64_t bucket, Range targets) const {
    constexpr bool kIsInPlace = std::is_same_v<Number, Stored> &&
                                std::is_same_v<decltype(reduction_.reducer.finish), Unchanged>;
    const ScratchTotals<Reduction, Number> totals(kIsInPlace ? 0 : totals_size_);
    for (int64_t number = targets.begin; number < targets.end; ++number) {
      const Target target = locate(bucket, number);
      if constexpr (kIsInPlace) {
        reduce<Number>(target, buckets_.range(bucket), {target.result}, width_);
      } else {
        reduce(target, buckets_.range(bucket), totals.view(), plan_.columns);
        write(target, totals.view());
      }
    }
  }

  Reduction reduction_;
  ScatterPlan plan_;
  const Stored* source_;
  Stored* result_;
  int64_t source_slices_;  // per table
  int64_t outers_;
  int64_t bins_;
  int64_t width_;
  int64_t totals_size_;
  Buckets buckets_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
