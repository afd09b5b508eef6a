// The lookups are grouped, and a thread follows one component of one bin from end to end. So the
// results are the CPU's, bit for bit, and the longest bin sets the time.
#include "cuda/runtime/entry_points.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {
namespace {

// One component of the updates that reach one bin.
struct Members {
  const int64_t* order;
  int64_t count, first, slice;

  TORCH_OPS_DEVICE int64_t address(int64_t i) const { return first + read_only(order + i) * slice; }
};

template <class Follow>
struct EachTotal {
  int64_t outer, bins, slice, lookups;
  const int64_t *order, *offsets;
  Follow follow;

  TORCH_OPS_DEVICE void operator()(int64_t item) const {
    const int64_t bin = item / slice % bins, table = item / slice / bins, entry = table / outer;
    const int64_t* const bounds = offsets + (entry * (bins + 1) + bin);
    const Range run = Range{read_only(bounds), read_only(bounds + 1)}.shifted(entry * lookups);
    follow(item, {order + run.begin, run.size(), table * lookups * slice + item % slice, slice});
  }
};

// Groups once, and then makes one launch for each pass.
template <class... Follow>
void follow_bins(const GatherGeometry& geometry, const void* indices, const Follow&... passes) {
  const int64_t batch = geometry.batch.count(), bins = geometry.index.bins();
  const int64_t slice = geometry.slice.count(), lookups = geometry.lookups;
  const Scratch<int64_t> order(batch * lookups), offsets(batch * (bins + 1));
  group(geometry, indices, order.get(), offsets.get());
  (launch(geometry.tables() * bins * slice,
          EachTotal<Follow>{geometry.outer.count(), bins, slice, lookups, order.get(),
                            offsets.get(), passes}),
   ...);
}

template <class T>
struct MultiplyInOrder {
  Products products;

  TORCH_OPS_DEVICE void operator()(int64_t item, Members members) const {
    const auto* const factors = static_cast<const T*>(products.factors);
    const auto* const terms = static_cast<const T*>(products.terms);
    T total = terms == nullptr ? 1 : 0;
    for (int64_t i = 0; i < members.count; ++i) {
      const int64_t address = members.address(products.is_reversed ? members.count - 1 - i : i);
      if (products.met != nullptr) static_cast<T*>(products.met)[address] = total;
      total *= factors[address];
      if (terms != nullptr) total += terms[address];
    }
    if (products.totals != nullptr) static_cast<T*>(products.totals)[item] = total;
  }
};

// `others` holds the product of the earlier factors.
template <class T>
struct MultiplyByLater {
  const T* factors;
  T* others;

  TORCH_OPS_DEVICE void operator()(int64_t, Members members) const {
    double later = 1;
    for (int64_t i = members.count - 1; i >= 0; --i) {
      const int64_t address = members.address(i);
      others[address] = static_cast<T>(times_unless_zero<double>(others[address], later));
      later = times_unless_zero<double>(read_only(factors + address), later);
    }
  }
};

int64_t update_count(const GatherGeometry& geometry) {
  return geometry.tables() * geometry.lookups * geometry.slice.count();
}

}  // namespace

void multiply_in_order(const GatherGeometry& geometry, Element element, const Products& products) {
  const auto run = [&]<class T>(T) {
    if (products.met != nullptr) fill_bytes(products.met, 0, update_count(geometry) * sizeof(T));
    follow_bins(geometry, products.indices, MultiplyInOrder<T>{products});
  };
  if (element == Element::float32) return run(float{});
  if (element == Element::float64) return run(double{});
  if (element == Element::int64) return run(uint64_t{});  // whose overflow is defined
  no_kernel_for_element();
}

void multiply_others(const GatherGeometry& geometry, Element element, const void* factors,
                     const void* indices, void* result) {
  const auto run = [&]<class T>(T) {
    fill_bytes(result, 0, update_count(geometry) * sizeof(T));
    const Products earlier{
        .indices = indices, .factors = factors, .totals = nullptr, .met = result};
    follow_bins(geometry, indices, MultiplyInOrder<T>{earlier},
                MultiplyByLater<T>{static_cast<const T*>(factors), static_cast<T*>(result)});
  };
  if (element == Element::float32) return run(float{});
  if (element == Element::float64) return run(double{});
  no_kernel_for_element();
}

}  // namespace torch_ops::cuda
