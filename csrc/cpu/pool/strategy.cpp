#include "cpu/pool/strategy.h"

#include <algorithm>
#include <limits>

namespace torch_ops::cpu {
namespace {

bool is_global(const PoolGeometry& geometry) {
  return std::ranges::all_of(geometry.axes, [](const PoolAxis& axis) {
    return axis.output == 1 && axis.pad_before == 0 && axis.extent() == axis.input &&
           axis.dilation == 1;
  });
}

double inputs_per_output(const PoolGeometry& geometry) {
  return static_cast<double>(geometry.input_pixels()) /
         static_cast<double>(geometry.output_pixels());
}

// Costs are rough cycles per output element, like TilePlan::cost().
double direct_cost(const PoolGeometry& geometry, Direction direction, int64_t width) {
  const auto taps = static_cast<double>(most_real_cells(geometry));
  const double results = direction == Direction::forward ? 1 : inputs_per_output(geometry);
  const auto lanes = static_cast<double>(geometry.lanes);
  const auto vectors = static_cast<double>(ceil_div(geometry.lanes, width));
  const double per_tap = (width > 1 && vectors >= 2 ? 1.1 : 2) * (taps > kDirectListTaps ? 3 : 1);
  const double per_pixel = 10 + 80 / static_cast<double>(geometry.axes[2].output);
  // The pixels that a stride skips are only zeroed.
  return (vectors * (taps * per_tap + results) + per_pixel * std::min(results, taps)) / lanes;
}

double rows_cost(const PoolGeometry& geometry, LaneShape lane) {
  const PoolAxis& axis = geometry.axes[2];
  const auto fits = [&](RowWindow window) { return window.serves(axis); };
  if (geometry.lanes > 1 || axis.dilation > 1 || std::ranges::none_of(kRowWindows, fits)) {
    return std::numeric_limits<double>::infinity();
  }
  const auto vectors = static_cast<double>(ceil_div(axis.output, lane.per_vector));
  const double per_row = windows_slide_down(geometry)
                             ? vectors * static_cast<double>(axis.kernel * axis.stride + 3)
                             : vectors * static_cast<double>(most_real_cells(geometry) + 4) + 16;
  return per_row / static_cast<double>(axis.output);
}

double scatter_cost(const PoolGeometry& geometry, LaneShape lane) {
  // Where windows overlap, neighbours often add to the same cell, and each waits for the last.
  const bool overlaps = geometry.axes[2].extent() > 2 * geometry.axes[2].stride;
  return (overlaps ? 12 : 6) +
         2 * inputs_per_output(geometry) / static_cast<double>(lane.per_vector);
}

}  // namespace

bool windows_slide_down(const PoolGeometry& geometry) {
  const auto& [depth, height, width] = geometry.axes;
  return width.kernel > width.stride && depth.kernel == 1 && height.kernel == width.kernel &&
         height.stride == width.stride && height.dilation == 1;
}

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
  // Following offsets is quicker than asking that many windows, so direct has no Carry for it.
  if (geometry.lanes >= lane.per_vector && !(selects && most_readers(geometry) > kShortSum)) {
    consider(Strategy::direct, direct_cost(geometry, direction, lane.per_vector));
  }
  if (lane.has_rows_strategy) consider(Strategy::rows, rows_cost(geometry, lane));
  constexpr double kStagingSetUp = 20000;
  const int64_t outputs = geometry.planes * geometry.output_pixels() * geometry.lanes;
  consider(Strategy::staged, plan.cost() + kStagingSetUp / static_cast<double>(outputs));
  return best;
}

int64_t most_real_cells(const PoolGeometry& geometry) {
  int64_t cells = 1;
  for (const PoolAxis& axis : geometry.axes) {
    cells *= std::min(axis.kernel, ceil_div(axis.input, axis.dilation));
  }
  return cells;
}

int64_t most_readers(const PoolGeometry& geometry) {
  int64_t windows = 1;
  for (const PoolAxis& axis : geometry.axes) {
    windows *= std::min({axis.kernel, ceil_div(axis.extent(), axis.stride), axis.output});
  }
  return windows;
}

}  // namespace torch_ops::cpu
