#include "cuda/runtime/entry_points.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {
namespace {

struct NumberBags {
  OffsetRule rule;
  const int64_t* bag_offsets;
  int64_t* numbers;

  TORCH_OPS_DEVICE void operator()(int64_t item) const {
    const int64_t* const own = bag_offsets + item / rule.lookups * rule.length;
    const int64_t lookup = item % rule.lookups;
    int64_t bag = -1;
    for (int64_t open = rule.length + 1; open > 1; open -= open / 2) {
      if (read_only(own + (bag + open / 2)) <= lookup) bag += open / 2;
    }
    numbers[item] = bag;
  }
};

}  // namespace

void number_bags(const OffsetRule& rule, int64_t lists, const int64_t* bag_offsets,
                 int64_t* numbers) {
  launch(lists * rule.lookups, NumberBags{rule, bag_offsets, numbers});
}

}  // namespace torch_ops::cuda
