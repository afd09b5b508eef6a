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
  bounds_ = std::make_unique_for_overwrite<int64_t[]>(2 * count);
  begins = bounds_.get();
  ends = begins + count;
  for (int64_t batch = 0, bag = 0; batch < geometry.batch.count(); ++batch) {
    int64_t reached = 0;
    const auto next = [&] {
      const int64_t offset = __atomic_load_n(bag_offsets++, __ATOMIC_RELAXED);
      reached = least(greatest(offset, reached), geometry.lookups);
      return batch * geometry.lookups + reached;
    };
    for (int64_t bound = next(); bag < (batch + 1) * geometry.bags; ++bag) {
      bounds_[bag] = bound;
      bounds_[count + bag] = bound = next();
    }
  }
}

// Out of line, so that no instruction set has a copy that the linker could share.
GivenBags::~GivenBags() = default;

}  // namespace torch_ops::cpu
