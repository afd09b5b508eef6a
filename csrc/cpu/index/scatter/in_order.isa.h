// Follows a scatter's lookups one by one, with the result's own elements as the totals. It costs
// nothing for a bin that no lookup names.
#pragma once

#include "cpu/index/indices.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Calls visit(address in the result, address in the updates, count, lookup) for runs of elements.
// Threads share out the tables, and stripes of a wide slice. The count may be a constant.
template <class Visit>
void for_each_in_order(const GatherGeometry& geometry, const void* indices, bool is_reversed,
                       const Visit& given) {
  constexpr int64_t kBlock = 512, kStripe = 256;
  const IndexRule rule = geometry.index.in_bins();
  const int64_t lookups = geometry.lookups, slice = geometry.slice.count();
  const int64_t stripes = ceil_div(slice, kStripe), blocks = ceil_div(lookups, kBlock);
  const auto follow = [&](int64_t table, int64_t component, auto count) TORCH_OPS_LAMBDA_INLINE {
    const Visit visit = given;
    const int64_t pitch = slice, step = is_reversed ? -1 : 1;
    const int64_t first_lookup = table / geometry.outer.count() * lookups;
    const int64_t to = table * rule.bins() * pitch + component;
    const int64_t from = table * lookups * pitch + component;
    int64_t bins[kBlock];
    for (int64_t done = 0; done < blocks; ++done) {
      const int64_t first = (is_reversed ? blocks - 1 - done : done) * kBlock;
      const Range block{first, least(first + kBlock, lookups)};
      locate_lookups(rule, indices, block.shifted(first_lookup), bins);
      for (int64_t left = block.size(), i = is_reversed ? left - 1 : 0; left > 0;
           --left, i += step) {
        if (bins[i] != IndexRule::kNowhere) [[likely]]
          visit(to + bins[i] * pitch, from + (first + i) * pitch, count, first + i);
      }
    }
  };
  parallel_for(geometry.tables() * stripes, 4 * lookups * least(slice, kStripe), [&](Range jobs) {
    for (int64_t job = jobs.begin; job < jobs.end; ++job) {
      const int64_t component = job % stripes * kStripe;
      slice == 1 ? follow(job, 0, std::integral_constant<int64_t, 1>())
                 : follow(job / stripes, component, least(kStripe, slice - component));
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
