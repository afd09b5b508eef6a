#include <cstring>

#include "cpu/index/indices.isa.h"
#include "cpu/index/scatter/groups.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void group(const GatherGeometry& geometry, const void* indices, int64_t* order, int64_t* offsets) {
  const Groups groups(geometry, indices, /*bag_offsets=*/nullptr, locate_lookups);
  const Bags& bags = groups.bags;
  const int64_t bins = geometry.index.bins(), lookups = geometry.lookups;
  const auto first_bag_from = [&](int64_t bin) {
    return bags.first_where([&](int64_t bag) { return bags.bin(bag) >= bin; });
  };
  const auto start_of = [&](int64_t bag) {
    return bag < bags.count ? bags[bag].begin : groups.member_count;
  };
  for (int64_t entry = 0; entry < geometry.batch.count(); ++entry) {
    const int64_t first = start_of(first_bag_from(entry * bins));
    parallel_for(bins + 1, 2, [&](Range some) {
      int64_t bag = first_bag_from(entry * bins + some.begin);
      for (int64_t bin = some.begin; bin < some.end; ++bin) {
        offsets[bin] = start_of(bag) - first;
        bag += bag < bags.count && bags.bin(bag) == entry * bins + bin ? 1 : 0;
      }
    });
    const int64_t kept = least(offsets[bins], lookups);
    parallel_for(kept, 1, [&](Range some) {
      std::memcpy(order + some.begin, groups.members + first + some.begin,
                  some.size() * sizeof(int64_t));
    });
    std::memset(order + kept, 0, (lookups - kept) * sizeof(int64_t));
    order += lookups;
    offsets += bins + 1;
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
