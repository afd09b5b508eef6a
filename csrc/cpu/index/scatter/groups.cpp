#include "cpu/index/scatter/groups.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/strategy.h"
#include "cpu/index/scatter/counting_sort.h"

namespace torch_ops::cpu {
namespace {

constexpr int64_t kBucketItems = 8192, kMostBuckets = 256;
constexpr int64_t kCachedItems = 1 << 19, kFewThreads = 4;
constexpr int kMostDigitBits = 11;

// A key is a lookup's bin, counted from its bucket's first.
struct Items {
  uint32_t* keys;
  int64_t* members;

  Items from(int64_t first) const { return {keys + first, members + first}; }
};

class SpareItems {
 public:
  Items at_least(int64_t count) {
    if (count > count_) {
      count_ = count + count / 4;
      keys_ = LargeArray<uint32_t>(count_);
      members_ = LargeArray<int64_t>(count_);
    }
    return {keys_.get(), members_.get()};
  }

 private:
  int64_t count_ = 0;
  LargeArray<uint32_t> keys_;
  LargeArray<int64_t> members_;
};

// A bucket has 2^key_bits bins. Returns where each starts.
std::vector<int64_t> deal(int64_t count, int64_t bins, int key_bits, Groups::Reader reader,
                          Items to) {
  const auto for_each = [=](Range some, bool has_members, const auto visit) {
    int64_t found[Groups::kMostRead], members[Groups::kMostRead];
    for (int64_t first = some.begin; first < some.end; first += Groups::kMostRead) {
      const Range block{first, least(first + Groups::kMostRead, some.end)};
      reader.read(reader.context, block, found, has_members ? members : nullptr);
      for (int64_t i = 0; i < block.size(); ++i) {
        if (found[i] >= 0) visit(found[i], members[i]);
      }
    }
  };
  const int64_t mask = (int64_t{1} << key_bits) - 1;
  return counting_sort(
      count, ceil_div(bins, mask + 1), thread_count(),
      [&](Range some, auto tally) {
        for_each(some, false, [=](int64_t bin, const int64_t&) { tally(bin >> key_bits); });
      },
      [&](Range some, auto next) {
        if (key_bits == 0)
          return for_each(some, true,
                          [=](int64_t bin, int64_t member) { to.members[next(bin)] = member; });
        for_each(some, true, [=](int64_t bin, int64_t member) {
          const int64_t place = next(bin >> key_bits);
          to.members[place] = member;
          __builtin_prefetch(to.members + place + 16);
          __builtin_prefetch(to.keys + place + 32);
          to.keys[place] = static_cast<uint32_t>(bin & mask);
        });
      });
}

// Cuts the bins into ranges that hold about as many of a sample of the lookups.
std::vector<int64_t> even_cuts(int64_t count, int64_t bins, int64_t parts, Groups::Reader reader) {
  constexpr int64_t kPlaces = 32, kAtEach = 8;
  std::vector<int64_t> cuts(parts + 1, bins);
  cuts[0] = 0;
  if (parts == 1) return cuts;
  int64_t sample[kPlaces * kAtEach];
  for (int64_t place = 0; place < kPlaces; ++place) {
    reader.read(reader.context, Range{0, kAtEach}.shifted(count * place / kPlaces),
                sample + place * kAtEach, nullptr);
  }
  int64_t* uncut = sample;
  for (int64_t part = 1; part < parts; ++part) {
    int64_t* const cut = sample + std::ssize(sample) * part / parts;
    std::nth_element(std::exchange(uncut, cut), cut, std::end(sample));
    cuts[part] = greatest(*cut, 0);
  }
  return cuts;
}

// For few items in each of many bins. Threads that dealt those to their places would fight over
// every cache line. So each reads all the lookups, and sorts those in its own range of the bins.
// Returns where each bin starts. If the threads disagree, because another is changing the indices,
// those are all 0.
LargeArray<int64_t> sort_by_ranges(int64_t count, int64_t bins, Groups::Reader reader,
                                   int64_t* sorted) {
  constexpr int64_t kLineItems = 8;
  const int64_t parts = std::clamp<int64_t>(4 * count / kElementsPerThread, 1, thread_count());
  LargeArray<int64_t> starts(bins + 1);
  const std::vector<int64_t> cuts = even_cuts(count, bins, parts, reader);
  std::vector<Range> places(parts);
  const auto sort_part = [&](int64_t part) {
    const Range own{cuts[part], cuts[part + 1]};
    const LargeArray<uint32_t> keys(count + Sieve::kSpill);
    const LargeArray<int64_t> unsorted(count + Sieve::kSpill);
    const Items items{keys.get(), unsorted.get()};
    Sieve sieve{own, items.keys, items.members};
    int64_t found[Groups::kMostRead], members[Groups::kMostRead];
    for (int64_t first = 0; first < count; first += Groups::kMostRead) {
      const Range block{first, least(first + Groups::kMostRead, count)};
      reader.read(reader.context, block, found, members);
      reader.sift(sieve, block.size(), found, members);
    }
    const int64_t kept = sieve.kept;
    std::vector<uint32_t> cursors(own.size());
    for (int64_t i = 0; i < kept; ++i) ++cursors[items.keys[i]];
    for (int64_t key = 0, place = sieve.below; key < own.size(); ++key) {
      starts[own.begin + key] = place;
      place += std::exchange(cursors[key], place);
    }
    for (int64_t i = 0; i < kept; i += kLineItems)
      __builtin_prefetch(sorted + sieve.below + i, 1, 2);
    for (int64_t i = 0; i < kept; ++i) sorted[cursors[items.keys[i]]++] = items.members[i];
    places[part] = Range{0, kept}.shifted(sieve.below);
  };
  parallel_for(parts, kElementsPerThread, [&](Range some) {
    for (int64_t part = some.begin; part < some.end; ++part) sort_part(part);
  });
  starts[bins] = places.back().end;
  const auto are_apart = [](Range earlier, Range later) { return earlier.end != later.begin; };
  if (std::ranges::adjacent_find(places, are_apart) != places.end())
    std::fill_n(starts.get(), bins + 1, 0);
  return starts;
}

// By `bits` of the keys, from bit `shift` up. Only if it `moves_keys` do they follow their members.
std::vector<int64_t> sort_by_digit(int64_t count, int shift, int bits, int64_t most_chunks,
                                   Items from, Items to, bool moves_keys) {
  const uint32_t mask = (uint64_t{1} << bits) - 1;
  return counting_sort(
      count, int64_t{mask} + 1, most_chunks,
      [=](Range some, auto tally) {
        for (int64_t i = some.begin; i < some.end; ++i) tally(from.keys[i] >> shift & mask);
      },
      [=](Range some, auto next) {
        for (int64_t i = some.begin; i < some.end; ++i) {
          const uint32_t key = from.keys[i];
          const int64_t place = next(key >> shift & mask);
          to.members[place] = from.members[i];
          if (moves_keys) to.keys[place] = key;
        }
      });
}

// Calls visit(bucket, its items, spare items, most chunks) for each. Threads take equal shares of
// the items, and then share each bucket that is too large for one.
template <class Visit>
void for_each_bucket(const std::vector<int64_t>& starts, const Visit& visit) {
  const int64_t buckets = std::ssize(starts) - 1, threads = thread_count();
  const int64_t large = greatest(starts.back() / (4 * threads), kElementsPerThread);
  const auto visit_some = [&](Range share, bool are_large) {
    SpareItems spare;
    for (int64_t bucket = 0; bucket < buckets; ++bucket) {
      const Range items{starts[bucket], starts[bucket + 1]};
      if (share.contains(items.begin + bucket) && (items.size() > large) == are_large)
        visit(bucket, items, spare, are_large ? threads : 1);
    }
  };
  parallel_for(starts.back() + buckets, 4, [&](Range share) { visit_some(share, false); });
  visit_some({0, starts.back() + buckets}, true);
}

// Returns where each bin starts.
LargeArray<int64_t> sort_dense(const std::vector<int64_t>& buckets, int key_bits, Items all) {
  LargeArray<int64_t> starts(((std::ssize(buckets) - 1) << key_bits) + 1);
  starts[0] = 0;
  if (key_bits == 0) {
    std::ranges::copy(buckets, starts.get());
    return starts;
  }
  for_each_bucket(buckets, [&](int64_t bucket, Range items, SpareItems& spare, int64_t chunks) {
    const Items own = all.from(items.begin), sorted = spare.at_least(items.size());
    const auto within =
        sort_by_digit(items.size(), 0, key_bits, chunks, own, sorted, /*moves_keys=*/false);
    std::copy_n(sorted.members, items.size(), own.members);
    for (int64_t key = 1; key < std::ssize(within); ++key)
      starts[(bucket << key_bits) + key] = items.begin + within[key];
  });
  return starts;
}

// A radix sort. Returns how many groups come before each bucket, and then how many there are.
std::vector<int64_t> sort_sparse(const std::vector<int64_t>& buckets, int key_bits, Items all) {
  std::vector<int64_t> groups(buckets.size());
  for_each_bucket(buckets, [&](int64_t bucket, Range items, SpareItems& spare, int64_t chunks) {
    const int64_t count = items.size();
    if (count == 0) return;
    const Items own = all.from(items.begin);
    Items from = own, to = spare.at_least(count);
    const int64_t passes = ceil_div(key_bits, std::clamp(bits_for(count), 4, kMostDigitBits));
    for (int pass = 0; pass < passes && count > 1; ++pass) {
      const auto bits = static_cast<int>(ceil_div(key_bits, passes));
      sort_by_digit(count, pass * bits, bits, chunks, from, to, /*moves_keys=*/true);
      std::swap(from, to);
    }
    if (from.keys != own.keys) {
      std::copy_n(from.keys, count, own.keys);
      std::copy_n(from.members, count, own.members);
    }
    int64_t found = 1;
    for (int64_t i = 1; i < count; ++i) found += own.keys[i] != own.keys[i - 1] ? 1 : 0;
    groups[bucket + 1] = found;
  });
  std::partial_sum(groups.begin(), groups.end(), groups.begin());
  return groups;
}

}  // namespace

// Each thread lists the runs of its chunk where that starts, and then the lists are joined.
bool Groups::find_runs(int64_t count, Reader reader, int64_t* in_order) {
  int64_t sample[kOrderSample];
  if (count < kOrderSample) return false;
  reader.read(reader.context, {0, kOrderSample}, sample, nullptr);
  if (!uses(Strategy::presorted, std::ranges::is_sorted(sample))) return false;

  LargeArray<int64_t> starts(count + 1), bins(count);
  const int64_t chunks = least(thread_count(), ceil_div(4 * count, kElementsPerThread));
  std::vector<Range> runs(chunks);
  std::vector<uint8_t> have_fallen(chunks);
  parallel_for(chunks, kElementsPerThread, [&](Range some) {
    int64_t found[kMostRead], read_members[kMostRead];
    for (int64_t chunk = some.begin; chunk < some.end; ++chunk) {
      const Range own{count * chunk / chunks, count * (chunk + 1) / chunks};
      int64_t *const own_starts = starts.get(), *const own_bins = bins.get();
      int64_t run = own.begin, previous = -1;
      int64_t signs = 0;  // negative once a bin is nowhere, or is less than the one before
      for (int64_t first = own.begin; first < own.end && signs >= 0; first += kMostRead) {
        const Range block{first, least(first + kMostRead, own.end)};
        reader.read(reader.context, block, found, read_members);
        std::copy_n(read_members, block.size(), in_order + first);
        for (int64_t i = 0; i < block.size(); ++i) {
          own_starts[run] = first + i;
          own_bins[run] = found[i];
          run += found[i] != previous ? 1 : 0;
          signs |= found[i] | (found[i] - std::exchange(previous, found[i]));
        }
      }
      runs[chunk] = {own.begin, run};
      have_fallen[chunk] = signs < 0 ? 1 : 0;
    }
  });

  int64_t joined = 0;
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    Range own = runs[chunk];
    if (have_fallen[chunk] != 0 || (joined > 0 && bins[own.begin] < bins[joined - 1])) return false;
    if (joined > 0 && bins[own.begin] == bins[joined - 1]) ++own.begin;
    std::memmove(starts.get() + joined, starts.get() + own.begin, own.size() * sizeof(int64_t));
    std::memmove(bins.get() + joined, bins.get() + own.begin, own.size() * sizeof(int64_t));
    joined += own.size();
  }
  starts[joined] = count;
  starts_ = std::move(starts);
  bins_ = std::move(bins);
  bags = {joined, 0, starts_.get(), starts_.get() + 1, bins_.get()};
  members = in_order;
  member_count = count;
  return true;
}

Groups::Groups(int64_t count, int64_t bins, Reader reader, int64_t* room)
    : members_(room != nullptr ? 0 : count) {
  const bool is_sparse = takes(Strategy::sparse, bins > count);
  announce(is_sparse ? Strategy::sparse : Strategy::sorted);
  int64_t* const listed = room != nullptr ? room : members_.get();
  if (find_runs(count, reader, listed)) return;
  const bool is_cached = count <= (thread_count() <= kFewThreads ? kCachedItems : 2 * kBucketItems);
  members = listed;
  if (uses(Strategy::bin_ranges,
           !is_sparse && is_cached && bins > kMostBuckets && bins <= kCachedItems)) {
    starts_ = sort_by_ranges(count, bins, reader, listed);
    bags = {bins, 0, starts_.get(), starts_.get() + 1};
    member_count = starts_[bins];
    return;
  }
  const bool deals_to_bins = !is_sparse && bins <= kMostBuckets;
  const int bucket_bits = bits_for(least(count / kBucketItems, kMostBuckets - 1));
  const int key_bits = deals_to_bins ? 0 : std::clamp(bits_for(bins - 1) - bucket_bits, 1, 32);
  const LargeArray<uint32_t> keys(deals_to_bins ? 0 : count);
  const Items all{keys.get(), listed};
  const std::vector<int64_t> buckets = deal(count, bins, key_bits, reader, all);
  member_count = buckets.back();

  if (!is_sparse) {
    starts_ = sort_dense(buckets, key_bits, all);
    bags = {bins, 0, starts_.get(), starts_.get() + 1};
    return;
  }
  const std::vector<int64_t> groups = sort_sparse(buckets, key_bits, all);
  starts_ = LargeArray<int64_t>(groups.back() + 1);
  bins_ = LargeArray<int64_t>(groups.back());
  for_each_bucket(buckets, [&](int64_t bucket, Range items, SpareItems&, int64_t) {
    // Backwards, so that the last to write a group's start is its first member.
    int64_t *const starts = starts_.get(), *const own_bins = bins_.get();
    for (int64_t i = items.end - 1, group = groups[bucket + 1] - 1; i >= items.begin; --i) {
      starts[group] = i;
      own_bins[group] = bucket << key_bits | all.keys[i];
      group -= all.keys[i] != all.keys[greatest(i - 1, 0)] ? 1 : 0;
    }
  });
  starts_[groups.back()] = member_count;
  bags = {groups.back(), 0, starts_.get(), starts_.get() + 1, bins_.get()};
}

// Out of line, as GivenBags' is.
Groups::~Groups() = default;

}  // namespace torch_ops::cpu
