// Where the bags are. Bags and lookups are both numbered through all the batch entries.
#pragma once

#include "core/gather_geometry.h"
#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// They are in order and do not overlap, but there may be lookups between them.
struct Bags {
  static constexpr int64_t kNone = -1;

  int64_t count;
  int64_t size;  // of each, if there are no `begins`
  const int64_t* begins = nullptr;
  const int64_t* ends = nullptr;

  TORCH_OPS_INLINE Range operator[](int64_t bag) const {
    return begins != nullptr ? Range{begins[bag], ends[bag]} : Range{bag * size, (bag + 1) * size};
  }

  // The first bag of which `holds` is true, as it is of all later ones. If there is none, `count`.
  template <class Predicate>
  TORCH_OPS_INLINE int64_t first_where(const Predicate& holds) const {
    Range open{0, count};
    while (open.size() > 0) {
      const int64_t middle = open.begin + open.size() / 2;
      open = holds(middle) ? Range{open.begin, middle} : Range{middle + 1, open.end};
    }
    return open.begin;
  }

  // Writes the bag that each lookup is in, or kNone.
  void find(Range lookups, int64_t* found) const {
    int64_t next = lookups.begin;
    const auto fill_to = [&](int64_t end, int64_t bag) TORCH_OPS_LAMBDA_INLINE {
      for (; next < least(end, lookups.end); ++next) *found++ = bag;
    };
    for (int64_t bag = first_where([&](int64_t i) { return (*this)[i].end > lookups.begin; });
         bag < count && next < lookups.end; ++bag) {
      fill_to((*this)[bag].begin, kNone);
      fill_to((*this)[bag].end, bag);
    }
    fill_to(lookups.end, kNone);
  }
};

// A call's bags. It keeps a clamped copy of the offsets, which no other thread can change.
class GivenBags : public Bags {
 public:
  GivenBags(const GatherGeometry& geometry, const int64_t* offsets)
      : Bags{geometry.batch.count() * geometry.slices(),
             geometry.lookups / greatest(geometry.slices(), 1)},
        bounds_(offsets == nullptr ? 0 : 2 * count) {
    if (offsets == nullptr) return;
    begins = bounds_.data();
    ends = begins + count;
    for (int64_t batch = 0, bag = 0; batch < geometry.batch.count(); ++batch) {
      int64_t reached = 0;
      const auto next = [&] {
        reached = least(greatest(load_once(offsets++), reached), geometry.lookups);
        return batch * geometry.lookups + reached;
      };
      for (int64_t bound = next(); bag < (batch + 1) * geometry.bags; ++bag) {
        bounds_[bag] = bound;
        bounds_[count + bag] = bound = next();
      }
    }
  }

 private:
  Scratch<int64_t> bounds_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
