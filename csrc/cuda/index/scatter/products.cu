// The lookups are grouped, and a thread follows one component of one bin from end to end. So the
// results are the CPU's, bit for bit, and the longest bin sets the time.
#include "cuda/runtime/entry_points.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {
namespace {

template <class T>
struct MultiplyInOrder {
  int64_t outer, bins, slice, lookups;
  const int64_t *order, *offsets;
  Products products;

  TORCH_OPS_DEVICE void operator()(int64_t item) const {
    const int64_t bin = item / slice % bins, table = item / slice / bins, entry = table / outer;
    const int64_t* const bounds = offsets + (entry * (bins + 1) + bin);
    const Range run = Range{read_only(bounds), read_only(bounds + 1)}.shifted(entry * lookups);
    const int64_t first = table * lookups * slice + item % slice;
    const auto* const factors = static_cast<const T*>(products.factors);
    const auto* const terms = static_cast<const T*>(products.terms);
    T total = terms == nullptr ? 1 : 0;
    for (int64_t i = 0; i < run.size(); ++i) {
      const int64_t place = products.is_reversed ? run.end - 1 - i : run.begin + i;
      const int64_t address = first + read_only(order + place) * slice;
      if (products.met != nullptr) static_cast<T*>(products.met)[address] = total;
      total *= factors[address];
      if (terms != nullptr) total += terms[address];
    }
    static_cast<T*>(products.totals)[item] = total;
  }
};

}  // namespace

void multiply_in_order(const GatherGeometry& geometry, Element element, const Products& products) {
  const int64_t batch = geometry.batch.count(), bins = geometry.index.bins();
  const int64_t slice = geometry.slice.count(), lookups = geometry.lookups;
  const Scratch<int64_t> order(batch * lookups), offsets(batch * (bins + 1));
  group(geometry, products.indices, order.get(), offsets.get());
  const auto run = [&]<class T>(T) {
    if (products.met != nullptr)
      fill_bytes(products.met, 0, geometry.tables() * lookups * slice * sizeof(T));
    launch(geometry.tables() * bins * slice,
           MultiplyInOrder<T>{geometry.outer.count(), bins, slice, lookups, order.get(),
                              offsets.get(), products});
  };
  if (element == Element::float32) return run(float{});
  if (element == Element::float64) return run(double{});
  if (element == Element::int64) return run(uint64_t{});  // whose overflow is defined
  no_kernel_for_element();
}

}  // namespace torch_ops::cuda
