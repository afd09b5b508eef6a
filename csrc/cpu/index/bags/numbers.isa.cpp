#include "cpu/index/bags/bags.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

void number_some(const int64_t* offsets, int64_t length, Range lookups, int64_t* numbers) {
  using V = Vec<int64_t>;
  int64_t bag = Bags{length}.first_where([=](int64_t i) { return offsets[i] > lookups.begin; }) - 1;
  for (int64_t next = lookups.begin; next < lookups.end; ++bag) {
    const int64_t bound = bag + 1 < length ? load_once(offsets + bag + 1) : lookups.end;
    const int64_t end = greatest(least(bound, lookups.end), next);
    if (end + kWidth<V> <= lookups.end) [[likely]] {
      // Most bags take one store, so the branch is predictable. The next bag mends any excess.
      do {
        store(numbers + next, splat<V>(bag));
      } while ((next += kWidth<V>) < end);
    } else {
      while (next < end) numbers[next++] = bag;
    }
    next = end;
  }
}

}  // namespace

void number_bags(const OffsetRule& rule, int64_t lists, const int64_t* bag_offsets,
                 int64_t* numbers) {
  const int64_t lookups = rule.lookups;
  parallel_for(lists * lookups, ceil_div(4 * rule.length, lookups), [&](Range some) {
    for (int64_t list = some.begin / lookups; list * lookups < some.end; ++list) {
      number_some(bag_offsets + list * rule.length, rule.length,
                  some.shifted(-list * lookups).clipped(lookups), numbers + list * lookups);
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
