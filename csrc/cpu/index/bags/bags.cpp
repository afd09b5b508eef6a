#include "cpu/index/bags/bags.h"

namespace torch_ops::cpu {

void Bags::find(Range lookups, int64_t* found) const {
  int64_t next = lookups.begin;
  const auto fill_to = [&](int64_t end, int64_t bag) {
    for (; next < least(end, lookups.end); ++next) *found++ = bag;
  };
  for (int64_t bag = first_where([&](int64_t i) { return (*this)[i].end > lookups.begin; });
       bag < count && next < lookups.end; ++bag) {
    fill_to((*this)[bag].begin, kNone);
    fill_to((*this)[bag].end, bag);
  }
  fill_to(lookups.end, kNone);
}

GivenBags::GivenBags(const GatherGeometry& geometry, const int64_t* bag_offsets)
    : Bags{geometry.batch.count() * geometry.slices(),
           geometry.lookups / greatest(geometry.slices(), 1)} {
  if (bag_offsets == nullptr) return;
  // One bag ends where the next begins, unless that is in another batch entry.
  const int64_t entries = geometry.batch.count(), bags = geometry.bags, lookups = geometry.lookups;
  bounds_ = std::make_unique_for_overwrite<int64_t[]>(entries == 1 ? count + 1 : 2 * count);
  int64_t *const firsts = bounds_.get(), *const lasts = firsts + (entries == 1 ? 1 : count);
  for (int64_t entry = 0, bag = 0; entry < entries && bags > 0; ++entry) {
    int64_t reached = entry * lookups;
    const auto next = [&] {
      const int64_t offset = __atomic_load_n(bag_offsets++, __ATOMIC_RELAXED);
      const int64_t bound = entry * lookups + least(offset, lookups);
      if (bound < reached) [[unlikely]] {
        asm("");  // which keeps this a branch, so that no bound waits for the last
        return reached;
      }
      return reached = bound;
    };
    for (int64_t bound = next(); bag < (entry + 1) * bags; ++bag) {
      firsts[bag] = bound;
      lasts[bag] = bound = next();
    }
  }
  begins = firsts;
  ends = lasts;
}

// Out of line, so that no instruction set has a copy that the linker could share.
GivenBags::~GivenBags() = default;

}  // namespace torch_ops::cpu
