// Runs a forward pooling call by the strategy chosen for it.
#pragma once

#include "cpu/kernels/pool_direct.h"
#include "cpu/kernels/pool_global.h"
#include "cpu/kernels/pool_rows.h"
#include "cpu/kernels/pool_staged.h"
#include "cpu/pool_strategy.h"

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
  constexpr LaneShape kShape{sizeof(Lane), kLanes<Lane>, /*has_rows_strategy=*/kIsCommon};
  TilePlan plan(geometry, Direction::forward, kShape);
  const Strategy strategy = choose_strategy(geometry, Direction::forward, kShape, plan);
  if constexpr (!Reduction::kIsMax && std::is_same_v<Lane, float>) {
    if (longest_sum(geometry, strategy, plan) > kLongSumCells) {
      return pool_direct<1>(Mean<Stored, double>(), geometry, arrays);
    }
  }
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
      return pool_direct<kLanes<Lane>>(reduction, geometry, arrays);
    default:
      return pool_direct<1>(reduction, geometry, arrays);
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
