// Runs a forward pooling call by the strategy chosen for it.
#pragma once

#include "cpu/pool/direct/forward.isa.h"
#include "cpu/pool/global/forward.isa.h"
#include "cpu/pool/rows/forward.isa.h"
#include "cpu/pool/staged/forward.isa.h"
#include "cpu/pool/strategy.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Stored>
PoolArrays<Stored> pool_arrays(const PoolGeometry& geometry, const void* input, void* output,
                               void* offsets = nullptr) {
  return {static_cast<const Stored*>(input), static_cast<Stored*>(output), {geometry, offsets}};
}

template <class Reduction>
void pool(const Reduction& reduction, const PoolGeometry& geometry, const void* input, void* output,
          void* offsets = nullptr) {
  using Stored = typename Reduction::Stored;
  using Lane = typename Reduction::Lane;
  const auto arrays = pool_arrays<Stored>(geometry, input, output, offsets);
  // The rows strategy is a lot of code, so it is kept to the types that networks pool.
  constexpr bool kIsCommon =
      std::is_same_v<Lane, float> || (sizeof(Stored) == 1 && sizeof(Lane) <= 2);
  constexpr bool kCarries = kAddsFloat32<Reduction>;
  const bool is_long = kCarries && most_real_cells(geometry) > kShortSum;
  const LaneShape shape{sizeof(Lane), kLanes<Lane>, /*has_rows_strategy=*/kIsCommon && !is_long};
  TilePlan plan(geometry, Direction::forward, shape);
  const Strategy strategy = choose_strategy(geometry, Direction::forward, shape, plan);
  if constexpr (kIsCommon) {
    if (strategy == Strategy::rows) return pool_rows(reduction, geometry, arrays);
  }
  switch (strategy) {
    case Strategy::global:
      return pool_global(reduction, geometry, arrays);
    case Strategy::global_lanes:
      return pool_global_lanes(reduction, geometry, arrays);
    case Strategy::staged:
      plan.schedule(/*may_overlap=*/Reduction::kIsMax);
      return pool_staged(reduction, geometry, plan, arrays);
    case Strategy::direct:
      return is_long ? pool_direct<kLanes<Lane>, kCarries>(reduction, geometry, arrays)
                     : pool_direct<kLanes<Lane>>(reduction, geometry, arrays);
    default:
      return is_long ? pool_direct<1, kCarries>(reduction, geometry, arrays)
                     : pool_direct<1>(reduction, geometry, arrays);
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
