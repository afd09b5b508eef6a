#include "cpu/pool_strategy.h"

#include <algorithm>

namespace torch_ops::cpu {
namespace {

bool is_global(const PoolGeometry& geometry) {
  return std::ranges::all_of(geometry.axes, [](const PoolAxis& axis) {
    return axis.output == 1 && axis.pad_before == 0 && axis.extent() == axis.input &&
           axis.dilation == 1;
  });
}

// Costs are rough cycles per output element, like TilePlan::cost().
double direct_cost(const PoolGeometry& geometry, Direction direction, int64_t width) {
  double taps = 1;
  double results = 1;
  for (const PoolAxis& axis : geometry.axes) {
    taps *= static_cast<double>(std::min(axis.kernel, ceil_div(axis.input, axis.dilation)));
    if (direction != Direction::forward) {
      results *= static_cast<double>(axis.input) / static_cast<double>(axis.output);
    }
  }
  const auto lanes = static_cast<double>(geometry.lanes);
  const auto vectors = static_cast<double>(ceil_div(geometry.lanes, width));
  const double per_tap = (width > 1 && vectors >= 4 ? 0.75 : 2) * (taps > kDirectListTaps ? 3 : 1);
  return (vectors * (taps * per_tap + results) + 10 * results) / lanes;
}

double scatter_cost(const PoolGeometry& geometry, LaneShape lane) {
  const double cleared =
      static_cast<double>(geometry.input_pixels()) / static_cast<double>(geometry.output_pixels());
  return 4 + 2 * cleared / static_cast<double>(lane.per_vector);
}

}  // namespace

Strategy choose_strategy(const PoolGeometry& geometry, Direction direction, LaneShape lane,
                         const TilePlan& plan) {
  const bool selects = direction == Direction::select_adjoint;
  if (selects && geometry.window_cells() > kByteOffsetCells) return Strategy::scatter;
  if (is_global(geometry) && geometry.lanes >= lane.per_vector && direction == Direction::forward) {
    return Strategy::global_lanes;
  }
  if (is_global(geometry) && geometry.lanes == 1 && geometry.input_pixels() >= lane.per_vector) {
    return selects ? Strategy::scatter : Strategy::global;
  }

  Strategy best = selects ? Strategy::scatter : Strategy::direct_scalar;
  double lowest = selects ? scatter_cost(geometry, lane) : direct_cost(geometry, direction, 1);
  const auto consider = [&](Strategy strategy, double cost) {
    if (cost >= lowest) return;
    best = strategy;
    lowest = cost;
  };
  if (geometry.lanes >= lane.per_vector) {
    consider(Strategy::direct, direct_cost(geometry, direction, lane.per_vector));
  }
  consider(Strategy::staged, plan.cost());
  return best;
}

}  // namespace torch_ops::cpu
