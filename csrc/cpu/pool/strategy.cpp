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

bool fits_rows(const PoolGeometry& geometry, std::span<const RowWindow> windows) {
  const PoolAxis& axis = geometry.axes[2];
  return geometry.channels == 1 && axis.dilation == 1 &&
         std::ranges::any_of(windows, [&](RowWindow window) { return window.serves(axis); });
}

}  // namespace

Strategy choose_strategy(const TilePlan& plan, Repertoire repertoire) {
  const PoolGeometry& geometry = plan.geometry;
  const bool selects = plan.direction == Direction::select_adjoint;
  if (selects && !has_byte_offsets(geometry)) return Strategy::scatter;

  const bool channels_fill_a_vector = geometry.channels >= plan.lane.per_vector;
  if (repertoire.has_staged_and_global && is_global(geometry)) {
    if (plan.direction == Direction::forward && channels_fill_a_vector &&
        takes(Strategy::global_channels)) {
      return Strategy::global_channels;
    }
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
  if (channels_fill_a_vector && !(selects && most_readers(geometry) > kShortChain))
    consider(Strategy::direct);
  if (fits_rows(geometry, {kRowWindows, repertoire.row_windows})) consider(Strategy::rows);
  if (repertoire.has_staged_and_global && plan.fits()) consider(Strategy::staged);
  return best;
}

}  // namespace torch_ops::cpu
