// Once the lookups are sorted by bin, a scatter is a reduction of bags of the updates.
#include "core/reducers.h"
#include "core/reduction.h"
#include "cpu/index/buckets.isa.h"
#include "cpu/index/columns.isa.h"
#include "cpu/index/gather_reduce.isa.h"
#include "cpu/index/sparse_bins.h"
#include "cpu/reduce/math.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

// One element at a time, 64 bits cost no more than fewer.
void follow_columns(const GatherGeometry& geometry, Statistic statistic, Element element,
                    const void* updates, const void* indices, void* result, int64_t* winners) {
  const auto run = [&]<class Stored>(Stored, const auto& reduction) {
    ColumnScatter(reduction, geometry, static_cast<const Stored*>(updates), indices,
                  static_cast<Stored*>(result), winners)
        .run();
  };
  if (statistic == Statistic::mean) {
    return with_float_type(
        element, [&](auto stored) { run(stored, Reduction<CountingMean<double, VectorMath>>()); });
  }
  with_any_type(element, [&]<class T>(T) {
    using Rule = Extreme<std::conditional_t<std::is_integral_v<T>, int64_t, double>, VectorMath>;
    run(T(), Contest<Rule>{{Rule(statistic == Statistic::min)}});
  });
}

}  // namespace

void scatter_reduce(const GatherGeometry& geometry, Statistic statistic, Element element,
                    const void* updates, const void* indices, void* result, int64_t* winners) {
  if (SparseBins::are_worth_ranking(geometry)) {
    return with_any_type(element, [&](auto stored) {
      const SparseBins few(geometry, indices, sizeof(stored), winners != nullptr);
      scatter_reduce(few.geometry, statistic, element, updates, few.ranks, few.values, few.winners);
      few.spread(result, winners);
    });
  }
  if (geometry.slice.count() == 1 && takes(Strategy::columns))
    return follow_columns(geometry, statistic, element, updates, indices, result, winners);

  const Buckets bins(geometry, indices, /*offsets=*/nullptr, /*bin_bits=*/0, /*sorts=*/true);
  reduce_bags(geometry.dense_gather(geometry.lookups, geometry.lookups), statistic, element,
              updates, bins.entries(), bins.as_bags(), result, winners);
  const int64_t columns = geometry.index.columns;
  if (winners == nullptr || columns == 1) return;
  parallel_for(geometry.tables() * geometry.index.bins() * geometry.slice.count(), 1,
               [&](Range some) {
                 for (int64_t i = some.begin; i < some.end; ++i)
                   winners[i] = floor_div(winners[i], columns);
               });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
