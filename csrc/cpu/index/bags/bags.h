// Where the bags are. Bags and lookups are both numbered through all the batch entries.
#pragma once

#include <memory>

#include "core/gather_geometry.h"

namespace torch_ops::cpu {

// They are in order and do not overlap, but there may be lookups between them.
struct Bags {
  static constexpr int64_t kNone = -1;

  int64_t count;
  int64_t size;  // of each, if there are no `begins`
  const int64_t* begins = nullptr;
  const int64_t* ends = nullptr;
  const int64_t* bins = nullptr;  // rising, if some slices of the result have no bag

  TORCH_OPS_INLINE Range operator[](int64_t bag) const {
    return begins != nullptr ? Range{begins[bag], ends[bag]} : Range{bag * size, (bag + 1) * size};
  }

  // The slice of the result that the bag goes to.
  TORCH_OPS_INLINE int64_t bin(int64_t bag) const { return bins != nullptr ? bins[bag] : bag; }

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
  void find(Range lookups, int64_t* found) const;
};

// A call's bags. It keeps a clamped copy of the bag offsets, which no other thread can change.
class GivenBags : public Bags {
 public:
  GivenBags(const GatherGeometry& geometry, const int64_t* bag_offsets);
  ~GivenBags();

 private:
  std::unique_ptr<int64_t[]> bounds_;
};

}  // namespace torch_ops::cpu
