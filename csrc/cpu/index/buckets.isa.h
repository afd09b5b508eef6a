// Indices, grouped by the bucket of consecutive bins that they point into, and otherwise in order.
#pragma once

#include "core/strategy.h"
#include "cpu/index/bags.isa.h"
#include "cpu/index/indices.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

class Buckets {
 public:
  // The number of a slice of the updates, above its bin within the bucket.
  using Entry = uint64_t;

  // This many entries after any list can be read, for prefetching.
  static constexpr int64_t kReadableBeyond = 32;

  // Indices that point nowhere are left out.
  struct List {
    const Entry* entries;
    int64_t size;
  };

  // A bucket has 2^bin_bits bins. Unless it `sorts`, that must be all of a batch entry's.
  Buckets(const GatherGeometry& geometry, const void* indices, const int64_t* offsets, int bin_bits,
          bool sorts)
      : per_batch(ceil_div(geometry.index.bins(), int64_t{1} << bin_bits)),
        count(geometry.batch.count() * per_batch),
        rule_(geometry.index.in_bins()),
        indices_(indices),
        lookups_(geometry.lookups),
        batches_(geometry.batch.count()),
        bags_per_batch_(geometry.bags),
        bags_(geometry, offsets),
        bin_bits_(bin_bits),
        is_sorted_(sorts),
        starts_(count + 1),
        entries_(is_sorted_ ? batches_ * lookups_ + kReadableBeyond : 0) {
    announce(is_sorted_ ? Strategy::sorted : Strategy::unsorted);
    if (is_sorted_) {
      sort();
    } else {
      for (int64_t batch = 0; batch <= batches_; ++batch) starts_[batch] = batch * lookups_;
    }
  }

  Range range(int64_t bucket) const { return {starts_[bucket], starts_[bucket + 1]}; }

  // With one bin to a bucket, the sorted entries are int64 indices of the updates, in these bags.
  const Entry* entries() const { return entries_.data(); }
  Bags as_bags() const { return {count, 0, starts_.data(), starts_.data() + 1}; }

  // Calls body(list) on lists that cover `part` of one bucket's range.
  template <class Body>
  TORCH_OPS_INLINE void for_each_list(Range part, const Body& body) const {
    if (is_sorted_) return body(List{&entries_[part.begin], part.size()});
    Entry entries[kBlock + kReadableBeyond] = {};
    for (int64_t first = part.begin; first < part.end; first += kBlock) {
      int64_t size = 0;
      for_each_bin({first, least(first + kBlock, part.end)},
                   [&, make = entry_maker()](int64_t slice, int64_t bin) {
                     entries[size++] = make(slice, bin);
                   });
      body(List{entries, size});
    }
  }

  // False only if no bin of the bucket has more than `limit` entries, which is below 255.
  bool may_repeat_a_bin(int64_t bucket, int64_t limit) const {
    const Range all = range(bucket);
    if (all.size() <= limit) return false;
    if (!is_sorted_) return true;
    constexpr uint64_t kCounters = 4096;  // bins share them, so that they are quick to clear
    uint8_t counts[kCounters] = {};
    const uint64_t mask = ((uint64_t{1} << bin_bits_) - 1) & (kCounters - 1);
    const Entry* const entries = entries_.data();
    for (int64_t i = all.begin; i < all.end; ++i) {
      if (++counts[entries[i] & mask] > limit) return true;
    }
    return false;
  }

  const int64_t per_batch;
  const int64_t count;

 private:
  static constexpr int64_t kBlock = 1024;

  // A copy of what it needs stays in registers.
  struct EntryMaker {
    int64_t slice_unit;
    int64_t bin_mask;
    TORCH_OPS_INLINE Entry operator()(Entry slice, int64_t bin) const {
      return slice * slice_unit | (bin & bin_mask);
    }
  };

  EntryMaker entry_maker() const {
    return {int64_t{1} << bin_bits_, (int64_t{1} << bin_bits_) - 1};
  }

  // Calls body(slice of the updates, bin) for each of these, which are in one batch entry, if it
  // has both.
  template <class Body>
  TORCH_OPS_INLINE void for_each_bin(Range lookups, const Body body) const {
    int64_t bins[kBlock], bags[kBlock];
    for (int64_t first = lookups.begin; first < lookups.end; first += kBlock) {
      const int64_t size = least(kBlock, lookups.end - first);
      locate_lookups(rule_, indices_, {first, first + size}, bins);
      if (bags_per_batch_ == GatherGeometry::kNoBags) {
        for (int64_t i = 0, slice = first % lookups_; i < size; ++i, ++slice) {
          if (bins[i] != IndexRule::kNowhere) body(slice, bins[i]);
        }
        continue;
      }
      bags_.find({first, first + size}, bags);
      const int64_t first_bag = first / lookups_ * bags_per_batch_;
      for (int64_t i = 0; i < size; ++i) {
        if ((bins[i] | bags[i]) >= 0) body(bags[i] - first_bag, bins[i]);
      }
    }
  }

  // A counting sort. It is stable, so the number of chunks does not show in its result.
  void sort() {
    const int64_t chunks = least(ceil_div(thread_count(), batches_),
                                 lookups_ / greatest(kElementsPerThread, per_batch) + 1);
    const int64_t chunk_size = ceil_div(lookups_, chunks);
    const Scratch<Range> rooms(count * chunks);  // where each chunk's entries for each bucket go
    // Calls body(the room for it, slice, bin) for each index.
    const auto for_each_index = [&](const auto& body) {
      parallel_for(batches_ * chunks, 2 * chunk_size, [&](Range items) {
        for (int64_t item = items.begin; item < items.end; ++item) {
          const int64_t base = item / chunks * lookups_;
          const int64_t first = item % chunks * chunk_size;
          for_each_bin({base + first, base + least(first + chunk_size, lookups_)},
                       [=, own = &rooms[item * per_batch], bits = bin_bits_](
                           int64_t slice, int64_t bin) { body(own[bin >> bits], slice, bin); });
        }
      });
    };

    for (int64_t i = 0; i < count * chunks; ++i) rooms[i] = {};
    for_each_index([](Range& room, int64_t, int64_t) { ++room.end; });
    int64_t total = 0;
    for (int64_t batch = 0; batch < batches_; ++batch) {
      for (int64_t bucket = 0; bucket < per_batch; ++bucket) {
        starts_[batch * per_batch + bucket] = total;
        for (int64_t chunk = 0; chunk < chunks; ++chunk) {
          Range& room = rooms[(batch * chunks + chunk) * per_batch + bucket];
          room = {total, total + room.end};
          total = room.end;
        }
      }
    }
    starts_[count] = total;
    std::memset(&entries_[total], 0, kReadableBeyond * sizeof(Entry));

    // Another thread may have changed the indices since they were counted. No room may then
    // overflow, and none may keep garbage.
    for_each_index(
        [entries = entries_.data(), make = entry_maker()](Range& room, int64_t slice, int64_t bin) {
          prefetch(entries + room.begin, kCacheLine);
          if (room.begin < room.end) entries[room.begin++] = make(slice, bin);
        });
    for (int64_t i = 0; i < count * chunks; ++i) {
      for (int64_t unfilled = rooms[i].begin; unfilled < rooms[i].end; ++unfilled)
        entries_[unfilled] = 0;
    }
  }

  IndexRule rule_;
  const void* indices_;
  int64_t lookups_;
  int64_t batches_;
  int64_t bags_per_batch_;
  GivenBags bags_;
  int bin_bits_;
  bool is_sorted_;
  Scratch<int64_t> starts_;
  Scratch<Entry> entries_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
