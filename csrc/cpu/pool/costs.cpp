#include "cpu/pool/costs.h"

#include <algorithm>
#include <cmath>

#include "cpu/pool/axes/plan.h"
#include "cpu/pool/packing.h"
#include "cpu/pool/rows/windows.h"
#include "cpu/pool/runs/plan.h"
#include "cpu/pool/sliding/plan.h"

namespace torch_ops::cpu {

namespace {

double real(int64_t count) {
  return static_cast<double>(count);
}

double inputs_per_output(const PoolGeometry& geometry) {
  return real(geometry.input_pixels()) / real(geometry.output_pixels());
}

// In additions.
double merge_work(Merge merge) {
  return merge == Merge::tracking ? 2.5 : merge == Merge::selection ? 1.3 : 1;
}

// Roughly the mean, over the windows.
double real_taps(const PoolGeometry& geometry, int a) {
  const PoolAxis& axis = geometry.axes[a];
  if (geometry.is_adaptive || axis.pad_before == 0) return real(most_real_taps(axis));
  const double at_edge = real(axis.real_taps(0).size());
  const double cut =
      std::min(2 * real(ceil_div(axis.pad_before, axis.stride)) / real(axis.output), 1.);
  const double most = real(most_real_taps(axis));
  return axis.output <= 2 ? at_edge : most - cut * (most - at_edge) / 2;
}

double real_cells(const PoolGeometry& geometry) {
  return real_taps(geometry, 0) * real_taps(geometry, 1) * real_taps(geometry, 2);
}

double direct(const TilePlan& plan, const Costs& costs) {
  const PoolGeometry& geometry = plan.geometry;
  const double taps = real_cells(geometry);
  const bool is_forward = plan.direction == Direction::forward;
  const double results = is_forward ? 1 : inputs_per_output(geometry);
  const int64_t whole = geometry.channels / plan.lane.per_vector;
  const double vectors = real(ceil_div(geometry.channels, plan.lane.per_vector));
  const double blocks = vectors - real(whole / 4 * 3 + whole % 4 / 2);
  const double per_tap =
      vectors * costs.direct_tap * merge_work(plan.lane.merge) + blocks * costs.direct_block_tap;
  const PoolAxis& width = geometry.axes[2];
  const double rows = results / real(is_forward ? width.output : width.input);
  // The pixels that a stride skips are only zeroed.
  return (taps * per_tap + vectors * results * costs.direct_store +
          costs.direct_pixel * std::min(results, taps) + costs.direct_row * rows) /
         real(geometry.channels);
}

double rows(const TilePlan& plan, const Costs& costs) {
  const PoolGeometry& geometry = plan.geometry;
  const PoolAxis& axis = geometry.axes[2];
  const double vectors = real(ceil_div(axis.output, plan.lane.per_vector));
  const double work = merge_work(plan.lane.merge);
  const double per_row =
      windows_slide_down(geometry)
          ? vectors * (real(axis.kernel * axis.stride) * work * costs.rows_sliding_tap +
                       costs.rows_sliding_vector)
          : vectors *
                    (real(most_real_cells(geometry)) * work * costs.rows_tap + costs.rows_vector) +
                costs.rows_row;
  return (per_row + costs.rows_plane / real(geometry.axes[1].output)) / real(axis.output) +
         costs.rows_call / real(geometry.output_size());
}

double staged(const TilePlan& plan, const Costs& costs) {
  const double cells = real(plan.layout.phase_pitch) * real(plan.phases[0]) * real(plan.phases[1]) *
                       real(plan.phases[2]);
  return plan.moves * costs.staged_move + plan.row_moves * costs.staged_row +
         plan.pass_taps * merge_work(plan.lane.merge) * costs.staged_tap +
         (cells * costs.staged_tile_cell + costs.staged_call) / real(plan.geometry.output_size());
}

double sliding(const TilePlan& plan, const Costs& costs) {
  const PoolGeometry& geometry = plan.geometry;
  const SlidingPlan own(geometry, plan.lane.per_vector);
  const double parts = plan.lane.merge == Merge::tracking ? 1.5 : 1;
  const double per_pixel =
      parts * (costs.sliding_move + (geometry.channels == 1 ? costs.sliding_turn : 0)) +
      real(own.passes) * merge_work(plan.lane.merge) * costs.sliding_pass;
  const double pixels = real(own.tile_pixels);
  return real(own.groups * own.bands) * (pixels * per_pixel + costs.sliding_tile) /
         real(geometry.output_size());
}

double axes(const TilePlan& plan, const Costs& costs) {
  const PoolGeometry& geometry = plan.geometry;
  const int64_t lanes = plan.lane.per_general_vector();
  const bool is_adjoint = plan.direction != Direction::forward;
  const auto order = is_adjoint
                         ? AxesPlan::Order::innermost_first
                         : AxesPlan::forward_order(geometry, plan.lane.merge != Merge::sum, lanes);
  const AxesWork work = axes_work(geometry, is_adjoint, order, lanes);
  const double parts = plan.lane.merge == Merge::tracking ? 2 : 1;
  const double cost =
      (real(work.taps) * costs.axes_tap + real(work.lone_taps) * costs.axes_lone_tap) *
          merge_work(plan.lane.merge) +
      real(work.windows) * costs.axes_window +
      parts * (real(work.turns) * costs.axes_turn + real(work.scratch) * costs.axes_scratch) +
      costs.axes_call;
  return cost / real(geometry.output_size());
}

double runs(const TilePlan& plan, const Costs& costs) {
  const PoolGeometry& geometry = plan.geometry;
  const RunPlan own(geometry, plan.lane.per_general_vector());
  const double rows =
      (own.joined < 2 ? real_taps(geometry, 0) : 1) * (own.joined < 1 ? real_taps(geometry, 1) : 1);
  const double row = std::ceil(real_cells(geometry) / rows / real(own.packing.taps));
  const double grouped = 4 * std::floor(row / 4), turns = rows * (row - grouped + (row >= 4));
  const double work = merge_work(plan.lane.merge), vectors = real(own.vectors);
  const double folds = own.packing.pixels == 1 ? 0 : own.packing.pitch == 1 ? 1 : 1.5;
  const double per_vector = work * (rows * grouped * costs.runs_grouped_tap +
                                    turns * costs.runs_turn + folds * costs.runs_fold) +
                            costs.runs_store / real(own.packing.pixels);
  const double width = real(geometry.axes[2].output), uncut = real(own.columns.size());
  const double streaks =
      own.crosses_planes ? 1 / real(least(geometry.planes, own.batch / geometry.output_pixels()))
                         : (width - uncut + std::ceil(uncut / real(own.batch))) / width;
  const double per_streak = turns * costs.runs_streak_turn + costs.runs_streak +
                            (own.crosses_planes ? 0 : costs.runs_listing);
  return (vectors * per_vector + streaks * per_streak) / real(geometry.channels);
}

double scatter(const TilePlan& plan, const Costs& costs) {
  const PoolGeometry& geometry = plan.geometry;
  const PoolAxis& axis = geometry.axes[2];
  const bool waits = geometry.channels == 1 && axis.extent() > 2 * axis.stride;
  return costs.scatter_element + (waits ? costs.scatter_overlap : 0) +
         costs.scatter_row / real(axis.output * geometry.channels) +
         costs.scatter_clear * inputs_per_output(geometry) / real(plan.lane.per_vector);
}

double shares(const TilePlan& plan, const Costs& costs) {
  const PoolGeometry& geometry = plan.geometry;
  const PoolAxis& axis = geometry.axes[2];
  const int64_t lanes = plan.lane.per_vector;
  const double steps = std::max(real_taps(geometry, 2) / real(Packing(geometry, lanes).taps), 1.);
  const double per_window = real(ceil_div(geometry.channels, lanes)) *
                            (costs.shares_window + steps * costs.shares_vector);
  const double rows = real_taps(geometry, 0) * real_taps(geometry, 1) + 1;
  const double per_line =
      costs.shares_line +
      rows * real(ceil_div(axis.input * geometry.channels, lanes)) * costs.shares_row_vector;
  return (per_window + per_line / real(axis.output)) / real(geometry.channels) +
         costs.shares_clear * inputs_per_output(geometry) / real(lanes);
}

}  // namespace

double estimate(Strategy strategy, const TilePlan& plan, const Costs& costs) {
  switch (strategy) {
    case Strategy::rows:
      return rows(plan, costs);
    case Strategy::staged:
      return staged(plan, costs);
    case Strategy::sliding:
      return sliding(plan, costs);
    case Strategy::axes:
      return axes(plan, costs);
    case Strategy::runs:
      return runs(plan, costs);
    case Strategy::scatter:
      return plan.direction == Direction::select_adjoint ? scatter(plan, costs)
                                                         : shares(plan, costs);
    default:
      return direct(plan, costs);
  }
}

}  // namespace torch_ops::cpu
