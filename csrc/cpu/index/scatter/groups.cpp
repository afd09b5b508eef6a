#include "cpu/index/scatter/groups.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/strategy.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu {
namespace {

std::unique_ptr<int64_t[]> new_words(int64_t count) {
  return std::make_unique_for_overwrite<int64_t[]>(count);
}

// The lookups of all the batch entries, whose bins are numbered through them too.
struct Lookups {
  const GatherGeometry& geometry;
  const void* indices;
  GivenBags bags;
  Groups::Locate locate;
  int64_t table_step;  // what each batch entry takes off the numbers of its members
  IndexRule rule = geometry.index.in_bins();

  // Calls visit(bin, member) for each that has both.
  template <class Visit>
  void for_each(Range some, const Visit visit) const {
    constexpr int64_t kBlock = 1024;
    const int64_t lookups = geometry.lookups, bins = rule.bins(), step = table_step;
    const bool has_bags = geometry.bags != GatherGeometry::kNoBags;
    int64_t found[kBlock], in_bags[kBlock];
    for (int64_t first = some.begin; first < some.end; first += kBlock) {
      const Range block{first, least(first + kBlock, some.end)};
      locate(rule, indices, block, found);
      if (has_bags) bags.find(block, in_bags);
      for (int64_t i = 0, batch = first / lookups; i < block.size(); ++batch) {
        for (const int64_t end = least((batch + 1) * lookups, block.end) - first; i < end; ++i) {
          const int64_t slice = has_bags ? in_bags[i] : first + i;
          if ((found[i] | slice) >= 0) visit(batch * bins + found[i], slice - batch * step);
        }
      }
    }
  }
};

// A stable counting sort into `sorted`, which has room for `count`. for_each(range, visit) calls
// visit(key, value) for those items of the range that there are. Sets where each of the `keys`
// starts, and then where the last ends.
template <class ForEach>
void sort_by_key(int64_t count, int64_t keys, const ForEach& for_each, int64_t* starts,
                 int64_t* sorted) {
  constexpr int64_t kItemsPerThread = kElementsPerThread / 4;
  const int64_t chunks =
      std::clamp<int64_t>(count / greatest(kItemsPerThread, keys), 1, thread_count());
  const int64_t chunk_size = ceil_div(count, chunks);
  // The last chunk's cursors end up where the next keys start, so they need no memory of their own.
  const auto others = new_words((chunks - 1) * keys);
  const auto cursors = [&](int64_t chunk) {
    return chunk + 1 < chunks ? &others[chunk * keys] : starts + 1;
  };
  const auto for_each_chunk = [&](const auto& body) {
    parallel_for(chunks, kElementsPerThread, [&](Range some) {
      for (int64_t chunk = some.begin; chunk < some.end; ++chunk)
        body(Range{0, chunk_size}.shifted(chunk * chunk_size).clipped(count), cursors(chunk));
    });
  };

  for_each_chunk([&](Range items, int64_t* counts) {
    std::fill_n(counts, keys, 0);
    for_each(items, [=](int64_t key, int64_t) { ++counts[key]; });
  });
  int64_t total = starts[0] = 0;
  for (int64_t key = 0; key < keys; ++key) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk)
      total += std::exchange(cursors(chunk)[key], total);
  }
  bool has_changed = false;
  for_each_chunk([&](Range items, int64_t* next) {
    for_each(items, [=, &has_changed](int64_t key, int64_t value) {
      if (next[key] < total) [[likely]] {
        __builtin_prefetch(sorted + least(next[key] + 8, total));
        sorted[next[key]++] = value;
      } else {
        __atomic_store_n(&has_changed, true, __ATOMIC_RELAXED);
      }
    });
  });
  // Another thread may have changed the indices since they were counted. Then nothing is sorted.
  if (has_changed || !std::is_sorted(starts, starts + keys + 1)) std::fill_n(starts, keys + 1, 0);
}

bool is_sparse(const GatherGeometry& geometry, int member_bits) {
  const int64_t bins = geometry.index.bins();
  // A bin and a member are sorted as one word.
  return bits_for(geometry.batch.count() * bins) + member_bits < 64 &&
         takes(Strategy::sparse, bins >= geometry.lookups);
}

}  // namespace

Groups::Groups(const GatherGeometry& geometry, const void* indices, const int64_t* bag_offsets,
               Locate locate, Members numbering) {
  const bool restarts = numbering == Members::of_own_table;
  const Lookups lookups{
      geometry, indices, {geometry, bag_offsets}, locate, restarts ? geometry.slices() : 0};
  const int member_bits = bits_for(geometry.slices() * (restarts ? 1 : geometry.batch.count()));
  const int64_t count = geometry.batch.count() * geometry.lookups;
  const int64_t bins = geometry.batch.count() * geometry.index.bins();
  members_ = new_words(count);
  int64_t groups = 0;

  if (!is_sparse(geometry, member_bits)) {
    announce(Strategy::sorted);
    starts_ = new_words(bins + 1);
    const auto given = [&](Range some, auto visit) { lookups.for_each(some, visit); };
    sort_by_key(count, bins, given, starts_.get(), members_.get());
    groups = bins;
  } else {
    announce(Strategy::sparse);
    const int bin_bits = bits_for(bins);
    const int64_t passes = ceil_div(bin_bits, std::clamp(bits_for(count), 4, 11));
    const int64_t digit_bits = ceil_div(bin_bits, passes), mask = (int64_t{1} << digit_bits) - 1;
    std::vector<int64_t> digit_starts(mask + 2);
    bins_ = new_words(count);
    const auto given = [&](Range some, auto visit) {
      lookups.for_each(some, [=](int64_t bin, int64_t member) {
        visit(bin & mask, bin << member_bits | member);
      });
    };
    sort_by_key(count, mask + 1, given, digit_starts.data(), members_.get());
    for (int64_t pass = 1; pass < passes; ++pass) {
      std::swap(members_, bins_);
      const auto earlier = [=, words = bins_.get()](Range some, auto visit) {
        for (int64_t i = some.begin; i < some.end; ++i)
          visit(words[i] >> (member_bits + pass * digit_bits) & mask, words[i]);
      };
      sort_by_key(digit_starts.back(), mask + 1, earlier, digit_starts.data(), members_.get());
    }

    const int64_t kept = digit_starts.back();
    starts_ = new_words(kept + 1);
    for (int64_t i = 0, last = -1; i < kept; ++i) {
      // Indices that changed may have left any word here. Bins must still rise, and be in range.
      const int64_t bin = std::clamp(members_[i] >> member_bits, greatest(last, 0), bins - 1);
      members_[i] &= (int64_t{1} << member_bits) - 1;
      starts_[groups] = i;
      bins_[groups] = bin;
      groups += std::exchange(last, bin) != bin ? 1 : 0;
    }
    starts_[groups] = kept;
  }
  bags = {groups, 0, starts_.get(), starts_.get() + 1, bins_.get()};
  members = members_.get();
  member_count = starts_[bags.count];
}

// Out of line, as GivenBags' is.
Groups::~Groups() = default;

}  // namespace torch_ops::cpu
