// Follows a scatter's lookups one by one, with a total for each element of the result. It costs
// nothing for a bin that no lookup names.
#pragma once

#include "cpu/index/scatter/positions.isa.h"
#include "cpu/reduce/elementwise.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

struct Walk {
  bool is_reversed = false;
  // Threads that shared a table would then write to the same cache lines.
  bool writes_for_each_lookup = false;
  bool only_reads_totals = false;  // so that the order does not matter
};

// Lists the places of the bins that lie in `own`, and returns how many there are.
inline int64_t list_those_within(Range own, const int64_t* bins, int64_t count, bool is_reversed,
                                 int64_t* places) {
  const auto size = static_cast<uint64_t>(own.size());
  for_each_vector<kLanes<int64_t>>(count, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
    using V = Vec<int64_t, lanes>;
    const V forwards = i + lane_numbers<V>();
    store(places + i, is_reversed ? count - 1 - forwards : forwards);
  });
  Vec<int64_t> within{};
  int64_t i = 0;
  for (; i + kLanes<int64_t> <= count; i += kLanes<int64_t>)
    within -= reinterpret<Vec<uint64_t>>(load<Vec<int64_t>>(bins + i) - own.begin) < size;
  int64_t kept = fold_lanes(within, [](auto a, auto b) TORCH_OPS_LAMBDA_INLINE { return a + b; });
  if (i == count && (kept == 0 || kept == count)) return kept;
  for (kept = i = 0; i < count; ++i) {
    const int64_t place = is_reversed ? count - 1 - i : i;
    places[kept] = place;
    kept += static_cast<uint64_t>(bins[place] - own.begin) < size ? 1 : 0;
  }
  return kept;
}

// Calls visit(address in the result, address in the updates, count, lookup) for runs of elements.
// The count may be a constant. If the tables are large, prepare(address in the result) comes first.
//
// Threads share out the tables, and stripes of a wide slice. If those are few, each takes a *share*
// of a table's bins, and passes over the lookups of the others.
template <class Prepare, class Visit>
void for_each_in_order(const GatherGeometry& geometry, const void* indices, Walk walk,
                       const Prepare& prepare, const Visit& given) {
  constexpr int64_t kBlock = 256, kStripe = 256, kMostShares = 4, kCached = 1 << 16;
  const IndexRule rule = geometry.index.in_bins();
  const int64_t lookups = geometry.lookups, slice = geometry.slice.count(), bins = rule.bins();
  const int64_t stripes = ceil_div(slice, kStripe), blocks = ceil_div(lookups, kBlock);
  const int64_t jobs = geometry.tables() * stripes, work = 4 * lookups * least(slice, kStripe);
  const bool can_share = walk.only_reads_totals || seem_in_order(geometry, indices) ||
                         (!walk.writes_for_each_lookup && (slice > 1 || bins > kCached));
  const int64_t most_shares = can_share ? least(kMostShares, work / kElementsPerThread) : 1;
  const int64_t shares = greatest(least(thread_count() / jobs, most_shares), 1);

  const auto follow = [&](int64_t table, int64_t share, int64_t component, auto count,
                          auto pitch) TORCH_OPS_LAMBDA_INLINE {
    const Visit visit = given;
    const int64_t first_lookup = table / geometry.outer.count() * lookups;
    const int64_t to = table * bins * pitch + component, from = table * lookups * pitch + component;
    const auto part_of = [&](int64_t all, bool is_cut) {
      return is_cut ? Range{all * share / shares, all * (share + 1) / shares} : Range{0, all};
    };
    const Range own = part_of(bins, !walk.only_reads_totals),
                own_blocks = part_of(blocks, walk.only_reads_totals);
    int64_t found[kBlock], places[kBlock];
    for (int64_t done = own_blocks.begin; done < own_blocks.end; ++done) {
      const int64_t first = (walk.is_reversed ? blocks - 1 - done : done) * kBlock;
      const int64_t size = least(kBlock, lookups - first);
      locate_lookups(rule, indices, Range{0, size}.shifted(first_lookup + first), found);
      const int64_t kept = list_those_within(own, found, size, walk.is_reversed, places);
      for (int64_t i = 0; bins * pitch > kCached && i < kept; ++i)
        prepare(to + found[places[i]] * pitch);
      for (int64_t i = 0; i < kept; ++i) {
        const int64_t place = places[i], lookup = first + place;
        visit(to + found[place] * pitch, from + lookup * pitch, count, lookup);
      }
    }
  };
  parallel_for(jobs * shares, work, [&](Range some) {
    constexpr std::integral_constant<int64_t, 1> kOne;
    for (int64_t number = some.begin; number < some.end; ++number) {
      const int64_t job = number / shares, share = number % shares;
      const int64_t component = job % stripes * kStripe;
      slice == 1
          ? follow(job, share, 0, kOne, kOne)
          : follow(job / stripes, share, component, least(kStripe, slice - component), slice);
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
