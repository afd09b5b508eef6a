// Indices, stably sorted by the bucket of consecutive rows that they point into.
#pragma once

#include "cpu/kernels/indices.h"
#include "cpu/kernels/scratch.h"
#include "cpu/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

class RowBuckets {
 public:
  // A tuple's number within its batch entry, above its row within the bucket.
  using Entry = uint64_t;

  // A bucket has 2^row_bits rows. Indices that point nowhere are left out.
  RowBuckets(const GatherGeometry& geometry, const void* indices, int row_bits)
      : per_batch(ceil_div(geometry.index.axes.count(), int64_t{1} << row_bits)),
        count(geometry.batch.count() * per_batch),
        rule_(geometry.index.in_rows()),
        indices_(indices),
        tuples_(geometry.tuples),
        batches_(geometry.batch.count()),
        // The sort is stable, so the number of chunks does not show in its result.
        chunks_(least(ceil_div(thread_count(), batches_), tuples_ / kElementsPerThread + 1)),
        starts_(count + 1),
        entries_(batches_ * tuples_ + kReadableBeyond) {
    const Scratch<int64_t> cursors(count * chunks_);
    std::memset(cursors.data(), 0, count * chunks_ * sizeof(int64_t));
    for_each_index(cursors.data(),
                   [=](int64_t* counts, int64_t, int64_t row) { ++counts[row >> row_bits]; });

    int64_t total = 0;
    for (int64_t batch = 0; batch < batches_; ++batch) {
      for (int64_t bucket = 0; bucket < per_batch; ++bucket) {
        starts_[batch * per_batch + bucket] = total;
        for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
          int64_t& cursor = cursors[(batch * chunks_ + chunk) * per_batch + bucket];
          const int64_t size = cursor;
          cursor = total;
          total += size;
        }
      }
    }
    starts_[count] = total;
    std::memset(&entries_[total], 0, kReadableBeyond * sizeof(Entry));

    for_each_index(cursors.data(), [=, entries = entries_.data()](int64_t* next, int64_t tuple,
                                                                  int64_t row) {
      entries[next[row >> row_bits]++] = tuple << row_bits | (row & ((int64_t{1} << row_bits) - 1));
    });
  }

  // This many entries after any bucket can be read, for prefetching.
  static constexpr int64_t kReadableBeyond = 32;

  const Entry* entries() const { return entries_.data(); }
  Range range(int64_t bucket) const { return {starts_[bucket], starts_[bucket + 1]}; }

  const int64_t per_batch;
  const int64_t count;

 private:
  // Calls body(its chunk's cursors, tuple, row) for each index.
  template <class Body>
  void for_each_index(int64_t* cursors, const Body& body) const {
    const int64_t chunk_size = ceil_div(tuples_, chunks_);
    parallel_for(batches_ * chunks_, 2 * chunk_size, [&, body](Range items) {
      constexpr int64_t kBlock = 1024;
      int64_t rows[kBlock];
      for (int64_t item = items.begin; item < items.end; ++item) {
        int64_t* const own_cursors = cursors + item * per_batch;
        const int64_t base = item / chunks_ * tuples_;
        const int64_t end = least((item % chunks_ + 1) * chunk_size, tuples_);
        for (int64_t first = item % chunks_ * chunk_size; first < end; first += kBlock) {
          const int64_t size = least(kBlock, end - first);
          locate_tuples(rule_, indices_, {base + first, base + first + size}, rows);
          for (int64_t i = 0; i < size; ++i) {
            if (rows[i] != IndexRule::kNowhere) body(own_cursors, first + i, rows[i]);
          }
        }
      }
    });
  }

  IndexRule rule_;
  const void* indices_;
  int64_t tuples_;
  int64_t batches_;
  int64_t chunks_;
  Scratch<int64_t> starts_;
  Scratch<Entry> entries_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
