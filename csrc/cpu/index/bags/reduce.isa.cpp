#include "cpu/index/bags/reduce.isa.h"

#include "cpu/index/bags/reducer.isa.h"
#include "cpu/reduce/sum.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

// Totals that will be added to the result start at -0, which unlike +0 changes no value.
template <class T>
struct SumFromZero : Sum<T, VectorMath> {
  T zero;

  explicit SumFromZero(bool is_negative) : zero(static_cast<T>(is_negative ? -0.0 : 0.0)) {}

  template <class V>
  TORCH_OPS_INLINE V identity() const {
    return VectorMath::constant<V>(zero);
  }
};

}  // namespace

void reduce_bags(const GatherGeometry& geometry, Statistic statistic, Element element,
                 const void* params, const Listing& listing, const Bags& bags, void* result,
                 int64_t* winners) {
  const auto run = [&]<class Stored>(Stored, const auto& reduction) {
    BagReducer(reduction, geometry, static_cast<const Stored*>(params), listing, bags,
               static_cast<Stored*>(result), winners)
        .run();
  };
  const bool is_minimum = statistic == Statistic::min;
  if (statistic == Statistic::sum) {
    with_float_type<int32_t, int64_t>(element, [&]<class T>(T) {
      using Rule = SumFromZero<Compute<T>>;
      run(T(), Reduction<Rule>{Rule(geometry.starts_from_result)});
    });
  } else if (statistic == Statistic::mean) {
    with_float_type<int32_t, int64_t>(
        element, [&]<class T>(T) { run(T(), averaging<Compute<T>>(geometry.mean_rounds_down)); });
  } else if (winners != nullptr) {
    with_float_type<int32_t, int64_t>(element, [&]<class T>(T) {
      using Number = std::conditional_t<std::is_integral_v<T>, int64_t, Compute<T>>;
      using Rule = Extreme<Number, VectorMath>;
      run(T(), Reduction<Rule, /*kTracks=*/true>{Rule(is_minimum)});
    });
  } else {
    with_any_type(element, [&]<class T>(T) {
      using Rule = Extreme<Compute<T>, VectorMath>;
      run(T(), Reduction<Rule>{Rule(is_minimum)});
    });
  }
}

void gather_reduce(const GatherGeometry& geometry, Statistic statistic, Element element,
                   const void* params, const void* indices, const int64_t* bag_offsets,
                   void* result, int64_t* winners) {
  reduce_bags(geometry, statistic, element, params, {indices}, GivenBags(geometry, bag_offsets),
              result, winners);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
