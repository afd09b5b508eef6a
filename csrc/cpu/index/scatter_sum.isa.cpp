#include "cpu/index/columns.isa.h"
#include "cpu/index/scatter.isa.h"
#include "cpu/reduce/sum.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void scatter_sum(const GatherGeometry& geometry, Element element, const void* updates,
                 const void* indices, const int64_t* offsets, void* result) {
  // A sort pays if several tables share it, or if it is the only way to use the threads.
  const bool follows_columns =
      geometry.slice.count() == 1 && geometry.bags == GatherGeometry::kNoBags &&
      takes(Strategy::columns,
            geometry.index.columns > 1 ||
                (geometry.outer.count() == 1 && geometry.tables() >= ColumnStripes::kEnough));
  with_float_type<int32_t, int64_t>(element, [&]<class Stored>(Stored) {
    const Summation<Compute<Stored>> sum{};
    const auto* from = static_cast<const Stored*>(updates);
    auto* to = static_cast<Stored*>(result);
    if (follows_columns && ColumnScatter(sum, geometry, from, indices, to).run()) return;
    Scatter(sum, geometry, from, indices, offsets, to).run();
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
