#include "cuda/index/scatter/groups.h"
#include "cuda/runtime/entry_points.h"
#include "cuda/runtime/launch.h"
#include "cuda/simd/divider.h"

namespace torch_ops::cuda {
namespace {

// A thread writes one sorted lookup, and searches the keys for where one bin starts.
template <class Index>
struct WriteGroups {
  Divider<Index> keys_per_entry;
  Index lookups, all_lookups, all_keys;
  const Index *keys, *origins;
  int64_t *order, *offsets;

  TORCH_OPS_DEVICE void operator()(Index item) const {
    if (item < all_lookups) order[item] = read_only(origins + item);
    if (item >= all_keys) return;
    const Index* const own = keys + keys_per_entry.quotient(item) * lookups;
    Index lower = 0;  // how many of the batch entry's keys are known to be
    for (Index open = lookups + 1; open > 1; open -= open / 2) {
      if (read_only(own + (lower + open / 2 - 1)) < item) lower += open / 2;
    }
    offsets[item] = lower;
  }
};

}  // namespace

void group(const GatherGeometry& geometry, const void* indices, int64_t* order, int64_t* offsets) {
  const Extents extents = Extents::of_scatter(geometry);
  with_index(is_narrow(extents.largest_index()), [&]<class Index>(Index) {
    const LabelledLookups<Index> sorted(extents.all_lookups());
    sort_lookups(extents, geometry.index, indices, nullptr, /*keeps_order=*/true, sorted);
    launch(greatest(extents.all_lookups(), extents.last_key() + 1),
           WriteGroups<Index>{Divider<Index>(extents.keys_per_entry()),
                              static_cast<Index>(extents.lookups),
                              static_cast<Index>(extents.all_lookups()),
                              static_cast<Index>(extents.last_key() + 1), sorted.keys.get(),
                              sorted.origins.get(), order, offsets});
  });
}

}  // namespace torch_ops::cuda
