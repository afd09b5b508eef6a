// The two ends of the edges, each as an array of indices.
#pragma once

#include "core/edges.h"
#include "cpu/index/bags/bags.h"
#include "cpu/index/indices.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Targets that are given as bags are written out, if they are wanted.
class Targets {
 public:
  Targets(const Edges& edges, bool are_wanted)
      : end(edges.target), numbers_(end.has_bags() && are_wanted ? edges.batch * edges.count : 0) {
    if (numbers_.data() == nullptr) return;
    const GivenBags bags(edges.as_bags(edges.source, {}, end), end.bag_offsets);
    parallel_for(edges.batch * edges.count, 1, [&](Range some) {
      bags.find(some, &numbers_[some.begin]);
      for (int64_t i = greatest(some.begin, edges.count); i < some.end; ++i)
        numbers_[i] -= i / edges.count * end.nodes();
    });
    end = {.rule = {.axes = end.rule.axes}, .indices = numbers_.data()};
  }

  EdgeEnd end;

 private:
  Scratch<int64_t> numbers_;
};

// Calls visit(i, row) for each of the `lookups`, counted from the first, with the address of its
// end's row in `rows`. For an end that points nowhere, that is kNowhere.
template <class Visit>
TORCH_OPS_INLINE void for_each_row(const Edges& edges, const EdgeEnd& end, const Rows& rows,
                                   const Listing& listing, Range lookups, const Visit& visit) {
  constexpr int64_t kBlock = 256;
  int64_t addresses[kBlock];
  IndexRule rule = end.rule;
  rule.axes.strides[0] = rows.stride;
  for (int64_t first = lookups.begin; first < lookups.end; first += kBlock) {
    const Range block{first, least(first + kBlock, lookups.end)};
    listing.of(end.indices).locate(rule, block, addresses);
    for (int64_t i = 0; edges.batch > 1 && i < block.size(); ++i) {
      if (addresses[i] != IndexRule::kNowhere)
        addresses[i] += listing.number(first + i) / edges.count * rows.batch_stride;
    }
    for (int64_t i = 0; i < block.size(); ++i) visit(first - lookups.begin + i, addresses[i]);
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
