// Scatter-add without atomics. One thread zeroes a bucket of rows and adds its entries in index
// order. A crowded bucket is cut into pieces whose partial sums are then added in order, so skewed
// indices still use every thread. scatter_plan.h says where the cuts are.
#include "cpu/index/buckets.isa.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

// Adds fewer than 2 * N elements.
template <int N, class Lane, class Stored>
TORCH_OPS_INLINE void add_few(Lane* sums, const Stored* terms, int64_t count) {
  using V = Vec<Lane, N>;
  const int64_t taken = count & N;
  if (taken != 0) store(sums, load<V>(sums) + load_as<V>(terms));
  if constexpr (N > 1) add_few<N / 2>(sums + taken, terms + taken, count);
}

template <class Lane, class Stored>
TORCH_OPS_INLINE void add_run(Lane* sums, const Stored* terms, int64_t count, int64_t ahead) {
  using V = Vec<Lane>;
  constexpr int N = kLanes<Lane>;
  int64_t i = 0;
  for (; i + N <= count; i += N) {
    prefetch(terms + i, ahead);
    store(sums + i, load<V>(sums + i) + load_as<V>(terms + i));
  }
  if (i == count) return;
  prefetch(terms + i, ahead);
  add_few<N / 2>(sums + i, terms + i, count - i);
}

template <class Stored>
class ScatterAdd {
  using Lane = Compute<Stored>;
  static constexpr bool kAddsFloat32 = std::is_same_v<Lane, float>;
  using LongLane = std::conditional_t<kAddsFloat32, double, Lane>;  // for sums that may be long

 public:
  ScatterAdd(const GatherGeometry& geometry, const Stored* grad, const void* indices,
             Stored* result)
      : plan_(geometry, sizeof(Lane)),
        grad_(grad),
        result_(result),
        grad_slices_(geometry.grad_repeats ? 1 : geometry.tuples),
        outers_(geometry.outer.count()),
        rows_(geometry.index.axes.count()),
        width_(geometry.slice.count()),
        sums_size_(round_up(plan_.bucket_rows * plan_.columns, kLanes<Lane>) + kLanes<Lane>),
        buckets_(geometry, indices, plan_) {}

  void run() const {
    const int64_t targets = plan_.targets_per_bucket;
    // Threads take equal shares of the cost: rows to clear plus entries to add.
    const Scratch<int64_t> first_cost(buckets_.count + 1);
    const Scratch<int64_t> first_partial(buckets_.count + 1);
    first_cost[0] = first_partial[0] = 0;
    for (int64_t bucket = 0; bucket < buckets_.count; ++bucket) {
      const int64_t jobs = pieces(bucket) * targets;
      first_cost[bucket + 1] = first_cost[bucket] + jobs * job_cost(bucket);
      first_partial[bucket + 1] = first_partial[bucket] + (pieces(bucket) > 1 ? jobs : 0);
    }
    const Scratch<LongLane> partials(first_partial[buckets_.count] * sums_size_);
    const auto partial = [&](int64_t bucket, int64_t job) {
      return &partials[(first_partial[bucket] + job) * sums_size_];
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
            sum(locate(bucket, job / count), piece(bucket, job % count), partial(bucket, job),
                plan_.columns);
          }
        } else if (kAddsFloat32 && buckets_.may_repeat_a_row(bucket, kShortSum)) {
          finish<LongLane>(bucket, jobs);
        } else {
          finish<Lane>(bucket, jobs);
        }
      }
    });

    if (first_partial[buckets_.count] == 0) return;
    parallel_for(buckets_.count * targets, sums_size_, [&](Range items) {
      for (int64_t item = items.begin; item < items.end; ++item) {
        const int64_t bucket = item / targets;
        const int64_t count = pieces(bucket);
        if (count == 1) continue;
        const Target target = locate(bucket, item % targets);
        LongLane* const sums = partial(bucket, item % targets * count);
        for (int64_t i = 1; i < count; ++i) {
          add_run(sums, sums + i * sums_size_, target.rows * plan_.columns, kStreamAhead);
        }
        write(target, sums);
      }
    });
  }

 private:
  // One bucket's rows, for one outer position and one strip of columns.
  struct Target {
    const Stored* grad;
    Stored* result;
    int64_t rows;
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
    return plan_.bucket_rows + buckets_.range(bucket).size() / pieces(bucket);
  }

  Target locate(int64_t bucket, int64_t number) const {
    const int64_t table = bucket / buckets_.per_batch * outers_ + number / plan_.strips;
    const int64_t row = bucket % buckets_.per_batch << plan_.row_bits;
    const int64_t column = number % plan_.strips * plan_.columns;
    return {grad_ + table * grad_slices_ * width_ + column,
            result_ + (table * rows_ + row) * width_ + column,
            least(plan_.bucket_rows, rows_ - row), least(plan_.columns, width_ - column)};
  }

  // Sets `sums`, whose rows are `pitch` apart, to the sum of these entries.
  template <class Total>
  void sum(Target target, Range range, Total* sums, int64_t pitch) const {
    if (pitch == plan_.columns) {
      std::memset(sums, 0, target.rows * pitch * sizeof(Total));
    } else {
      for (int64_t row = 0; row < target.rows; ++row)
        std::memset(sums + row * pitch, 0, target.columns * sizeof(Total));
    }
    buckets_.for_each_list(range, [&](RowBuckets::List list) {
      add(list, target.grad + list.first_slice * width_, target.columns, sums, pitch);
    });
  }

  template <class Total>
  void add(RowBuckets::List list, const Stored* grad, int64_t columns, Total* sums,
           int64_t pitch) const {
    const RowBuckets::Entry* const entries = list.entries;
    const int row_bits = plan_.row_bits;
    const uint64_t row_mask = (uint64_t{1} << row_bits) - 1;
    const int64_t width = width_;
    if (width == 1) {
      for (int64_t i = 0; i < list.size; ++i) {
        sums[entries[i] & row_mask] += load_one<Total>(grad + (entries[i] >> row_bits));
      }
      return;
    }
    constexpr auto kBytes = static_cast<int64_t>(sizeof(Stored));
    const int64_t lead =
        ceil_div(RowBuckets::kReadableBeyond, ceil_div(plan_.columns * kBytes, kCacheLine));
    for (int64_t i = 0; i < list.size; ++i) {
      const auto slice = static_cast<int64_t>(entries[i] >> row_bits);
      const auto upcoming = static_cast<int64_t>(entries[i + lead] >> row_bits);
      add_run(sums + (entries[i] & row_mask) * pitch, grad + slice * width, columns,
              (upcoming - slice) * width * kBytes);
    }
  }

  template <class Total>
  void write(Target target, const Total* sums) const {
    if (plan_.strips == 1) return store_run(target.result, sums, target.rows * width_);
    for (int64_t row = 0; row < target.rows; ++row) {
      store_run(target.result + row * width_, sums + row * plan_.columns, target.columns);
    }
  }

  // For a bucket of one piece. Totals wider than the result are rounded once.
  template <class Total>
  void finish(int64_t bucket, Range targets) const {
    constexpr bool kIsInPlace = std::is_same_v<Total, Stored>;
    const Scratch<Total> sums(kIsInPlace ? 0 : sums_size_);
    for (int64_t number = targets.begin; number < targets.end; ++number) {
      const Target target = locate(bucket, number);
      if constexpr (kIsInPlace) {
        sum(target, buckets_.range(bucket), target.result, width_);
      } else {
        sum(target, buckets_.range(bucket), sums.data(), plan_.columns);
        write(target, sums.data());
      }
    }
  }

  ScatterPlan plan_;
  const Stored* grad_;
  Stored* result_;
  int64_t grad_slices_;  // per table
  int64_t outers_;
  int64_t rows_;
  int64_t width_;
  int64_t sums_size_;
  RowBuckets buckets_;
};

}  // namespace

void gather_adjoint(const GatherGeometry& geometry, Element element, const void* grad,
                    const void* indices, void* grad_params) {
  const auto run = [&]<class Stored>(Stored) {
    ScatterAdd(geometry, static_cast<const Stored*>(grad), indices,
               static_cast<Stored*>(grad_params))
        .run();
  };
  with_float_type(element, run);
  if (element == Element::int64) run(uint64_t());  // the same bits, and overflow is defined
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
