// Scatter-add without atomics. The result is cut into buckets of rows that fit in L2, and one
// thread zeroes a bucket and adds its entries in index order. A crowded bucket is cut into
// fixed-size pieces whose partial sums are then added in order, so skewed indices still use every
// thread. None of these cuts depends on the number of threads, and so neither does the result.
#include "cpu/kernels/elements.h"
#include "cpu/kernels/entry_points.h"
#include "cpu/kernels/row_buckets.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

constexpr int64_t kBucketBytes = 256 << 10;
constexpr int64_t kMaxColumns = 4096;

// A piece has several entries per row, which keeps all partial sums smaller than the gradient.
constexpr int64_t kMinEntriesPerRow = 4;
constexpr int64_t kMinPieceElements = 1 << 17;

// With this many independent targets, there is no need for pieces.
constexpr int64_t kEnoughTargets = 64;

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

 public:
  ScatterAdd(const GatherGeometry& geometry, const Stored* grad, const void* indices,
             Stored* result)
      : grad_(grad),
        result_(result),
        tuples_(geometry.tuples),
        outers_(geometry.outer.count()),
        rows_(geometry.index.axes.count()),
        width_(geometry.slice.count()),
        columns_(least(width_, kMaxColumns)),
        strips_(ceil_div(width_, columns_)),
        targets_per_bucket_(outers_ * strips_),
        row_bits_(63 - __builtin_clzll(kBucketBytes / (columns_ * sizeof(Lane)))),
        bucket_rows_(least(int64_t{1} << row_bits_, rows_)),
        sums_size_(round_up(bucket_rows_ * columns_, kLanes<Lane>) + kLanes<Lane>),
        piece_entries_(
            targets_per_bucket_ * geometry.batch.count() >= kEnoughTargets
                ? greatest(tuples_, 1)
                : greatest(kMinEntriesPerRow * bucket_rows_, kMinPieceElements / columns_)),
        buckets_(geometry, indices, row_bits_) {}

  void run() const {
    // Threads take equal shares of the cost: rows to clear plus entries to add.
    const Scratch<int64_t> first_cost(buckets_.count + 1);
    const Scratch<int64_t> first_partial(buckets_.count + 1);
    first_cost[0] = first_partial[0] = 0;
    for (int64_t bucket = 0; bucket < buckets_.count; ++bucket) {
      const int64_t jobs = pieces(bucket) * targets_per_bucket_;
      first_cost[bucket + 1] = first_cost[bucket] + jobs * job_cost(bucket);
      first_partial[bucket + 1] = first_partial[bucket] + (pieces(bucket) > 1 ? jobs : 0);
    }
    const Scratch<Lane> partials(first_partial[buckets_.count] * sums_size_);
    const auto partial = [&](int64_t bucket, int64_t job) {
      return &partials[(first_partial[bucket] + job) * sums_size_];
    };

    parallel_for(first_cost[buckets_.count], columns_, [&](Range share) {
      const Scratch<Lane> own_sums(kIsHalf<Stored> ? sums_size_ : 0);
      for (int64_t bucket = 0; bucket < buckets_.count && first_cost[bucket] < share.end;
           ++bucket) {
        if (first_cost[bucket + 1] <= share.begin) continue;
        const int64_t count = pieces(bucket);
        const Range jobs = Range{ceil_div(share.begin - first_cost[bucket], job_cost(bucket)),
                                 ceil_div(share.end - first_cost[bucket], job_cost(bucket))}
                               .clipped(count * targets_per_bucket_);
        for (int64_t job = jobs.begin; job < jobs.end; ++job) {
          if (count > 1) {
            sum(locate(bucket, job / count), piece(bucket, job % count), partial(bucket, job),
                columns_);
          } else {
            finish(locate(bucket, job), buckets_.range(bucket), own_sums.data());
          }
        }
      }
    });

    if (first_partial[buckets_.count] == 0) return;
    parallel_for(buckets_.count * targets_per_bucket_, sums_size_, [&](Range items) {
      for (int64_t item = items.begin; item < items.end; ++item) {
        const int64_t bucket = item / targets_per_bucket_;
        const int64_t count = pieces(bucket);
        if (count == 1) continue;
        const Target target = locate(bucket, item % targets_per_bucket_);
        Lane* const sums = partial(bucket, item % targets_per_bucket_ * count);
        for (int64_t i = 1; i < count; ++i) {
          add_run(sums, sums + i * sums_size_, target.rows * columns_, kStreamAhead);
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
    return greatest(buckets_.range(bucket).size() / piece_entries_, 1);
  }

  // The last piece takes the remainder.
  Range piece(int64_t bucket, int64_t i) const {
    const Range all = buckets_.range(bucket);
    const int64_t begin = all.begin + i * piece_entries_;
    return {begin, i + 1 == pieces(bucket) ? all.end : begin + piece_entries_};
  }

  int64_t job_cost(int64_t bucket) const {
    return bucket_rows_ + buckets_.range(bucket).size() / pieces(bucket);
  }

  Target locate(int64_t bucket, int64_t number) const {
    const int64_t table = bucket / buckets_.per_batch * outers_ + number / strips_;
    const int64_t row = bucket % buckets_.per_batch << row_bits_;
    const int64_t column = number % strips_ * columns_;
    return {grad_ + table * tuples_ * width_ + column,
            result_ + (table * rows_ + row) * width_ + column, least(bucket_rows_, rows_ - row),
            least(columns_, width_ - column)};
  }

  // Sets `sums`, whose rows are `pitch` apart, to the sum of these entries.
  void sum(Target target, Range range, Lane* sums, int64_t pitch) const {
    if (pitch == columns_) {
      std::memset(sums, 0, target.rows * pitch * sizeof(Lane));
    } else {
      for (int64_t row = 0; row < target.rows; ++row)
        std::memset(sums + row * pitch, 0, target.columns * sizeof(Lane));
    }
    const RowBuckets::Entry* const entries = buckets_.entries();
    const int row_bits = row_bits_;
    const uint64_t row_mask = (uint64_t{1} << row_bits) - 1;
    const int64_t width = width_;
    if (width == 1) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        sums[entries[i] & row_mask] += load_one<Lane>(target.grad + (entries[i] >> row_bits));
      }
      return;
    }
    constexpr auto kBytes = static_cast<int64_t>(sizeof(Stored));
    const int64_t lead =
        ceil_div(RowBuckets::kReadableBeyond, ceil_div(columns_ * kBytes, kCacheLine));
    for (int64_t i = range.begin; i < range.end; ++i) {
      const auto tuple = static_cast<int64_t>(entries[i] >> row_bits);
      const auto upcoming = static_cast<int64_t>(entries[i + lead] >> row_bits);
      add_run(sums + (entries[i] & row_mask) * pitch, target.grad + tuple * width, target.columns,
              (upcoming - tuple) * width * kBytes);
    }
  }

  void write(Target target, const Lane* sums) const {
    if (strips_ == 1) return store_run(target.result, sums, target.rows * width_);
    for (int64_t row = 0; row < target.rows; ++row) {
      store_run(target.result + row * width_, sums + row * columns_, target.columns);
    }
  }

  // Half precision is summed in float32 and rounded once. The rest is summed in place.
  void finish(Target target, Range range, Lane* own_sums) const {
    if constexpr (kIsHalf<Stored>) {
      sum(target, range, own_sums, columns_);
      write(target, own_sums);
    } else {
      sum(target, range, target.result, width_);
    }
  }

  const Stored* grad_;
  Stored* result_;
  int64_t tuples_;
  int64_t outers_;
  int64_t rows_;
  int64_t width_;
  int64_t columns_;  // in a strip
  int64_t strips_;
  int64_t targets_per_bucket_;
  int row_bits_;
  int64_t bucket_rows_;
  int64_t sums_size_;
  int64_t piece_entries_;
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
