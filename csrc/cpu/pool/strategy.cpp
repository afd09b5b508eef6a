#include "cpu/pool/strategy.h"

#include <algorithm>
#include <span>

#include "cpu/pool/axes/plan.h"
#include "cpu/pool/bounds.h"
#include "cpu/pool/rows/windows.h"
#include "cpu/pool/sliding/plan.h"
#include "cpu/runtime/parallel.h"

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

bool fits_axes(const PoolGeometry& geometry) {
  const bool could_be_adaptive = geometry.cuts_evenly() && geometry.divisor_override == 0 &&
                                 std::ranges::all_of(geometry.axes, [](const PoolAxis& axis) {
                                   return axis.output <= INT64_MAX / 2 / axis.input;
                                 });
  // If one axis grows while another shrinks, what lies between two passes may dwarf both ends.
  double between = 1;
  for (const PoolAxis& axis : geometry.axes)
    between *= static_cast<double>(greatest(axis.input, axis.output));
  if (between > static_cast<double>(geometry.input_pixels() + geometry.output_pixels()))
    return false;
  // Windows of one cell would leave it no pass to make.
  return geometry.is_adaptive || (could_be_adaptive && geometry.window_cells() > 1);
}

// The axes strategy cannot share such a call between threads.
bool is_one_large_tile(const PoolGeometry& whole) {
  const PoolGeometry geometry = folded(whole);
  const auto* outermost = std::ranges::find_if(
      geometry.axes, [](const PoolAxis& axis) { return axis.input * axis.output > 1; });
  const int64_t bands = outermost == std::end(geometry.axes) ? 1 : outermost->output;
  return geometry.planes * bands < 4 && geometry.input_size() > 2 * kElementsPerThread;
}

// Tiles hold a slice of each wide pixel, so they read memory out of order. The estimates are of
// inputs in cache, where that is free.
bool is_read_in_slices(const TilePlan& plan) {
  constexpr int64_t kWidePixelBytes = 256, kCachedBytes = 2 << 20;
  const PoolGeometry& geometry = plan.geometry;
  return plan.direction == Direction::forward &&
         geometry.channels * plan.lane.bytes >= kWidePixelBytes &&
         geometry.input_size() * plan.lane.bytes > kCachedBytes;
}

bool fits_direct(const TilePlan& plan) {
  const PoolGeometry& geometry = plan.geometry;
  if (geometry.channels < plan.lane.per_vector) return false;
  if (plan.direction == Direction::forward) return most_real_cells(geometry) <= kDirectListTaps;
  const bool knows_offsets = !geometry.is_adaptive || geometry.cuts_input();
  return most_readers(geometry) <= kDirectListTaps &&
         (plan.direction == Direction::mean_adjoint || knows_offsets);
}

bool fits_rows(const PoolGeometry& geometry, std::span<const RowWindow> windows) {
  const PoolAxis& axis = geometry.axes[2];
  return geometry.channels == 1 && axis.dilation == 1 && !geometry.is_adaptive &&
         std::ranges::any_of(windows, [&](RowWindow window) { return window.serves(axis); });
}

}  // namespace

Strategy choose_strategy(const TilePlan& plan, Repertoire repertoire) {
  const PoolGeometry& geometry = plan.geometry;
  const bool is_forward = plan.direction == Direction::forward;
  const bool selects = plan.direction == Direction::select_adjoint;
  if (selects && !has_byte_offsets(geometry)) return Strategy::scatter;

  Strategy best = is_forward ? Strategy::runs : Strategy::scatter;
  constexpr int64_t kSmallWindow = 32;  // whose reads are too few for their order to matter
  const bool would_widen = plan.lane.bytes < 4 && fits_direct(plan);
  // These two read or write memory in order, which the estimates do not credit.
  if (is_forward && geometry.channels > plan.lane.per_general_vector() && !would_widen &&
      takes(best, (is_global(geometry) && geometry.window_cells() > kSmallWindow) ||
                      has_long_runs(geometry))) {
    return best;
  }
  if (plan.direction == Direction::mean_adjoint && is_global(geometry) && geometry.channels == 1 &&
      takes(Strategy::global)) {
    return Strategy::global;
  }

  double lowest = estimate(best, plan);
  const auto consider = [&](Strategy strategy, double handicap = 1) {
    const double cost = estimate(strategy, plan) * handicap;
    if (!takes(strategy, cost < lowest)) return;
    best = strategy;
    lowest = cost;
  };
  if (fits_direct(plan)) consider(Strategy::direct);
  if (!selects && fits_axes(geometry))
    consider(Strategy::axes, is_one_large_tile(geometry) ? 4 : 1);
  if (fits_rows(geometry, {kRowWindows, repertoire.row_windows})) consider(Strategy::rows);
  const double slicing = is_read_in_slices(plan) ? 2 : 1;
  if (repertoire.has_sliding && SlidingPlan(geometry, plan.lane.per_vector).fits())
    consider(Strategy::sliding, slicing);
  // An adjoint's phases would be written a pixel at a time, and so out of order.
  const bool is_wasted = !is_forward && fits_direct(plan) && geometry.axes[2].stride > 1;
  if (repertoire.has_staged && plan.fits() && takes(Strategy::staged, !is_wasted))
    consider(Strategy::staged, slicing);
  return best;
}

}  // namespace torch_ops::cpu
