#include "cpu/index/columns.isa.h"
#include "cpu/index/scatter.isa.h"
#include "cpu/reduce/sum.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void scatter_sum(const GatherGeometry& geometry, Element element, const void* updates,
                 const void* indices, const int64_t* offsets, void* result) {
  // A sort pays if several tables share it, or if it is the only way to use the threads.
  constexpr int64_t kWorthSorting = 1 << 18;
  const bool are_small = ColumnStripes::are_small_tables(geometry);
  const bool sort_pays =
      geometry.index.columns == 1 && !are_small &&
      (geometry.outer.count() >= ColumnStripes::kEnough ||
       (geometry.tables() < ColumnStripes::kEnough && geometry.lookups > kWorthSorting));
  const bool has_plain_bags =
      geometry.bags == GatherGeometry::kNoBags || (geometry.bags == 1 && offsets == nullptr);
  const bool follows_columns = (geometry.slice.count() == 1 || are_small) && has_plain_bags &&
                               takes(Strategy::columns, !sort_pays);
  with_float_type<int32_t, int64_t>(element, [&]<class Stored>(Stored) {
    const Summation<Compute<Stored>> sum{};
    const auto* from = static_cast<const Stored*>(updates);
    auto* to = static_cast<Stored*>(result);
    if (follows_columns && ColumnScatter(sum, geometry, from, indices, to).run()) return;
    Scatter(sum, geometry, from, indices, offsets, to).run();
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
