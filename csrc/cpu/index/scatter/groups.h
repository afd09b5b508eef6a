// A scatter's lookups, grouped by the bin that they name and otherwise in order. Each group is then
// a bag of slices of the updates. Lookups that point nowhere are left out.
//
//     indices   2 0 2 5         members   1 0 2 3
//                               bags      [0, 1) to bin 0, [1, 3) to bin 2, [3, 4) to bin 5
//
// If the lookups outnumber the bins, one counting sort finds the groups, and every bin has a bag.
// Otherwise they are *sparse*: a radix sort finds them, and an empty bin has no bag and no cost.
// Both sorts are stable, so the number of threads does not show in the result.
#pragma once

#include "cpu/index/bags/bags.h"

namespace torch_ops::cpu {

class Groups {
 public:
  using Locate = bool (*)(const IndexRule&, const void* indices, Range lookups, int64_t* addresses);

  // What the members are numbered through.
  enum class Members : uint8_t { of_own_table, of_all_tables };

  // If the geometry has bags, a member is the number of its lookup's bag.
  Groups(const GatherGeometry& geometry, const void* indices, const int64_t* bag_offsets,
         Locate locate, Members numbering = Members::of_own_table);
  ~Groups();

  Bags bags{};
  const int64_t* members;
  int64_t member_count;

 private:
  std::unique_ptr<int64_t[]> members_, starts_, bins_;
};

}  // namespace torch_ops::cpu
