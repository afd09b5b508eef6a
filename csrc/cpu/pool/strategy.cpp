#include <algorithm>
#include <span>

#include "cpu/pool/rows/windows.h"
#include "cpu/pool/strategy.h"
#include "cpu/reduce/short_chain.h"

namespace torch_ops::cpu {

namespace {

bool is_global(const PoolGeometry& geometry) {
  return std::ranges::all_of(geometry.axes, [](const PoolAxis& axis) {
    return axis.output == 1 && axis.pad_before == 0 && axis.extent() == axis.input &&
           axis.dilation == 1;
  });
}

// Whether the windows cut evenly, and their rows are long enough to be streams.
bool has_long_runs(const PoolGeometry& geometry) {
  constexpr int64_t kLongRun = 2048;
  const int64_t width = geometry.axes[2].kernel;
  return geometry.cuts_evenly() && width > kMaxShuffledStride &&
         width * geometry.channels >= kLongRun;
}

bool axes_are_best(const PoolGeometry& geometry, Direction direction, int64_t lanes) {
  // With few channels, it takes what neither shuffles nor a pass over whole planes can.
  if (geometry.channels < lanes) {
    const bool reads_planes = is_global(geometry) && geometry.channels == 1;
    return geometry.is_adaptive || (geometry.axes[2].kernel > kMaxShuffledStride && !reads_planes);
  }
  // With many, it takes what is too long for the direct strategy's lists, but is no stream.
  if (direction != Direction::forward) return most_readers(geometry) > kDirectListTaps;
  return geometry.window_cells() > kDirectListTaps && !is_global(geometry) &&
         !has_long_runs(geometry);
}

bool fits_rows(const PoolGeometry& geometry, std::span<const RowWindow> windows) {
  const PoolAxis& axis = geometry.axes[2];
  return geometry.channels == 1 && axis.dilation == 1 && !geometry.is_adaptive &&
         std::ranges::any_of(windows, [&](RowWindow window) { return window.serves(axis); });
}

}  // namespace

bool takes_axes(const PoolGeometry& geometry, Direction direction, int64_t lanes) {
  const bool could_be_adaptive = geometry.cuts_evenly() && geometry.divisor_override == 0 &&
                                 std::ranges::all_of(geometry.axes, [](const PoolAxis& axis) {
                                   return axis.output <= INT64_MAX / 2 / axis.input;
                                 });
  return (geometry.is_adaptive || could_be_adaptive) &&
         takes(Strategy::axes, axes_are_best(geometry, direction, lanes));
}

Strategy choose_strategy(const TilePlan& plan, Repertoire repertoire) {
  const PoolGeometry& geometry = plan.geometry;
  const bool selects = plan.direction == Direction::select_adjoint;
  if (selects && !has_byte_offsets(geometry)) return Strategy::scatter;

  const bool channels_fill_a_vector = geometry.channels >= plan.lane.per_vector;
  if (repertoire.has_staged_and_global && plan.direction == Direction::forward &&
      channels_fill_a_vector && geometry.cuts_evenly() &&
      takes(Strategy::global_channels, is_global(geometry) || has_long_runs(geometry))) {
    return Strategy::global_channels;
  }
  if (repertoire.has_staged_and_global && is_global(geometry)) {
    const Strategy along_planes = selects ? Strategy::scatter : Strategy::global;
    if (geometry.channels == 1 && geometry.input_pixels() >= plan.lane.per_vector &&
        takes(along_planes)) {
      return along_planes;
    }
  }

  Strategy best = selects ? Strategy::scatter : Strategy::direct_scalar;
  double lowest = estimate(best, plan);
  const auto consider = [&](Strategy strategy) {
    const double cost = estimate(strategy, plan);
    if (!takes(strategy, cost < lowest)) return;
    best = strategy;
    lowest = cost;
  };
  // Following offsets is quicker than asking that many windows, so direct has no Carry for it.
  const bool direct_can_select =
      geometry.is_adaptive ? geometry.cuts_input() : most_readers(geometry) <= kShortChain;
  if (channels_fill_a_vector && (!selects || direct_can_select)) consider(Strategy::direct);
  if (fits_rows(geometry, {kRowWindows, repertoire.row_windows})) consider(Strategy::rows);
  // Staging deals long windows out a vector at a time, and if they abut it saves nothing.
  const bool is_wasted = channels_fill_a_vector && geometry.cuts_evenly() &&
                         geometry.axes[2].kernel > kMaxShuffledStride;
  if (repertoire.has_staged_and_global && plan.fits() && takes(Strategy::staged, !is_wasted))
    consider(Strategy::staged);
  return best;
}

}  // namespace torch_ops::cpu
