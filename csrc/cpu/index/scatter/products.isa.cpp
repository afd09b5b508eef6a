#include "cpu/index/scatter/in_order.isa.h"
#include "cpu/reduce/elementwise.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void multiply_in_order(const GatherGeometry& geometry, Element element, const Products& products) {
  with_type<float, double, int64_t>(element, [&]<class T>(T) {
    const auto* const factors = static_cast<const T*>(products.factors);
    const auto* const terms = static_cast<const T*>(products.terms);
    auto* const met = static_cast<T*>(products.met);
    auto* const totals = static_cast<T*>(products.totals);
    const int64_t slices = geometry.tables() * geometry.slice.count();
    const auto no_prefetch = [](int64_t) {};

    if (met != nullptr) fill_in_parallel(met, 0, slices * geometry.lookups * int64_t{sizeof(T)});
    if (!geometry.starts_from_result) {
      parallel_for(slices * geometry.index.bins(), 1, [=](Range some) {
        for_each_vector<kLanes<T>>(some.size(), no_prefetch, [=](int64_t i, auto lanes) {
          store(totals + some.begin + i, splat<Vec<T, lanes>>(terms == nullptr ? 1 : 0));
        });
      });
    }
    const auto multiply = [=](int64_t to, int64_t from, auto count,
                              int64_t) TORCH_OPS_LAMBDA_INLINE {
      for_each_vector<kLanes<T>>(count, no_prefetch,
                                 [=](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
                                   using V = Vec<T, lanes>;
                                   V total = load<V>(totals + to + i);
                                   if (met != nullptr) store(met + from + i, total);
                                   total = VectorMath::times(total, load<V>(factors + from + i));
                                   if (terms != nullptr)
                                     total = VectorMath::plus(total, load<V>(terms + from + i));
                                   store(totals + to + i, total);
                                 });
    };
    for_each_in_order(geometry, products.indices, products.is_reversed, multiply);
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
