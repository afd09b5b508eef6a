#include <algorithm>

#include "cpu/pool/costs.h"
#include "cpu/pool/rows/windows.h"

namespace torch_ops::cpu {

namespace {

double real(int64_t count) {
  return static_cast<double>(count);
}

double inputs_per_output(const PoolGeometry& geometry) {
  return real(geometry.input_pixels()) / real(geometry.output_pixels());
}

double direct(const TilePlan& plan, int64_t width, const Costs& costs) {
  const PoolGeometry& geometry = plan.geometry;
  const double taps = real(most_real_cells(geometry));
  const double results = plan.direction == Direction::forward ? 1 : inputs_per_output(geometry);
  const double vectors = real(ceil_div(geometry.channels, width));
  const bool is_lone = width == 1 || vectors < 2;
  double per_tap = is_lone ? costs.direct_lone_tap : costs.direct_tap;
  const double listed = plan.direction == Direction::forward ? taps : real(most_readers(geometry));
  if (listed > kDirectListTaps) per_tap += costs.direct_relisted_tap / (is_lone ? 1 : 2);
  const double per_pixel = costs.direct_pixel + costs.direct_row / real(geometry.axes[2].output);
  // The pixels that a stride skips are only zeroed.
  return (vectors * (taps * per_tap + results * costs.direct_store) +
          per_pixel * std::min(results, taps)) /
         real(geometry.channels);
}

double rows(const TilePlan& plan, const Costs& costs) {
  const PoolAxis& axis = plan.geometry.axes[2];
  const double vectors = real(ceil_div(axis.output, plan.lane.per_vector));
  const double per_row =
      windows_slide_down(plan.geometry)
          ? vectors * (real(axis.kernel * axis.stride) * costs.rows_sliding_tap +
                       costs.rows_sliding_vector)
          : vectors * (real(most_real_cells(plan.geometry)) * costs.rows_tap + costs.rows_vector) +
                costs.rows_row;
  return per_row / real(axis.output);
}

double staged(const TilePlan& plan, const Costs& costs) {
  const PoolGeometry& geometry = plan.geometry;
  const int64_t outputs = geometry.planes * geometry.output_pixels() * geometry.channels;
  return plan.moves * costs.staged_move + plan.pass_taps * costs.staged_tap +
         costs.staged_call / real(outputs);
}

double scatter(const TilePlan& plan, const Costs& costs) {
  const PoolAxis& axis = plan.geometry.axes[2];
  return costs.scatter_element + (axis.extent() > 2 * axis.stride ? costs.scatter_overlap : 0) +
         costs.scatter_clear * inputs_per_output(plan.geometry) / real(plan.lane.per_vector);
}

}  // namespace

double estimate(Strategy strategy, const TilePlan& plan, const Costs& costs) {
  switch (strategy) {
    case Strategy::rows:
      return rows(plan, costs);
    case Strategy::staged:
      return staged(plan, costs);
    case Strategy::scatter:
      return scatter(plan, costs);
    default:
      return direct(plan, strategy == Strategy::direct ? plan.lane.per_vector : 1, costs);
  }
}

int64_t most_real_cells(const PoolGeometry& geometry) {
  int64_t cells = 1;
  for (const PoolAxis& axis : geometry.axes) {
    cells *= std::min(axis.kernel, ceil_div(axis.input, axis.dilation));
  }
  return cells;
}

int64_t most_readers(const PoolGeometry& geometry) {
  return geometry.most_readers(0) * geometry.most_readers(1) * geometry.most_readers(2);
}

}  // namespace torch_ops::cpu
