// Runs a forward pooling call by the strategy chosen for it.
#pragma once

#include "cpu/kernels/pool_direct.h"
#include "cpu/kernels/pool_global.h"
#include "cpu/kernels/pool_staged.h"
#include "cpu/pool_strategy.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Lane>
inline constexpr LaneShape kShapeOf{sizeof(Lane), kLanes<Lane>};

template <class Reduction>
void pool(const Reduction& reduction, const PoolGeometry& geometry, const void* input, void* output,
          void* offsets = nullptr) {
  using Stored = typename Reduction::Stored;
  using Lane = typename Reduction::Lane;
  const PoolArrays<Stored> arrays{static_cast<const Stored*>(input), static_cast<Stored*>(output),
                                  {geometry, offsets}};
  TilePlan plan(geometry, Direction::forward, kShapeOf<Lane>);
  switch (choose_strategy(geometry, Direction::forward, kShapeOf<Lane>, plan)) {
    case Strategy::global:
      return pool_global(reduction, geometry, arrays);
    case Strategy::staged:
      return pool_staged(reduction, geometry, plan, arrays);
    case Strategy::direct:
      return pool_direct<kLanes<Lane>>(reduction, geometry, arrays);
    default:
      return pool_direct<1>(reduction, geometry, arrays);
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
