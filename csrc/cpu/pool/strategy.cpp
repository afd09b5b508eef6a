// Each task has a list of strategies, and takes the first that can do the call and suits it. The
// limits were read off timings of every strategy on thousands of random calls.
#include "cpu/pool/strategy.h"

#include <algorithm>
#include <span>

#include "cpu/pool/bounds.h"
#include "cpu/pool/rows/windows.h"
#include "cpu/pool/sliding/plan.h"
#include "cpu/pool/staged/tile_plan.h"
#include "cpu/pool/tabled/plan.h"
#include "cpu/reduce/short_chain.h"

namespace torch_ops::cpu {
namespace {

using enum Strategy;

// What each strategy can do.

bool fits_direct(const PoolJob& job) {
  const PoolGeometry& geometry = job.geometry;
  if (geometry.channels < job.lanes) return false;
  if (job.is_forward()) return most_real_cells(geometry) <= kDirectListTaps;
  const bool knows_offsets = !geometry.is_adaptive || geometry.cuts_input();
  return most_readers(geometry) <= kDirectListTaps &&
         (job.task == Task::mean_adjoint || knows_offsets);
}

bool fits_rows(const PoolJob& job, size_t windows) {
  const PoolGeometry& geometry = job.geometry;
  const PoolAxis& width = geometry.axes[2];
  const auto serves = [&](RowWindow window) { return window.serves(width); };
  return geometry.channels == 1 && width.dilation == 1 && !geometry.is_adaptive &&
         (job.task != Task::sum || most_real_cells(geometry) <= kShortChain) &&
         std::ranges::any_of(std::span(kRowWindows, windows), serves);
}

bool fits_axes(const PoolJob& job) {
  const PoolGeometry& geometry = job.geometry;
  if (job.task == Task::select_adjoint) return false;
  // If one axis grows while another shrinks, what lies between two passes may dwarf both ends.
  double between = 1;
  for (const PoolAxis& axis : geometry.axes) {
    if (axis.output > INT64_MAX / 2 / axis.input) return false;
    between *= static_cast<double>(greatest(axis.input, axis.output));
  }
  if (between > static_cast<double>(geometry.input_pixels() + geometry.output_pixels()))
    return false;
  // Windows of one cell would leave it no pass to make.
  return geometry.is_adaptive ||
         (geometry.cuts_evenly() && geometry.divisor_override == 0 && geometry.window_cells() > 1);
}

// What suits each.

struct Shape {
  explicit Shape(const PoolJob& job)
      : width(job.geometry.axes[2]),
        channels(job.geometry.channels),
        cells(most_real_cells(job.geometry)),
        shrinkage(static_cast<double>(job.geometry.input_pixels()) /
                  static_cast<double>(job.geometry.output_pixels())),
        overlap(static_cast<double>(cells) / shrinkage),
        has_one_window(job.geometry.output_pixels() == 1) {}

  const PoolAxis& width;
  int64_t channels;
  int64_t cells;     // in a window
  double shrinkage;  // cells of the input for each result
  double overlap;    // windows that read a cell
  bool has_one_window;
};

// A table has to be used many times over to repay its making, and to stay in cache.
bool takes_tabled(const PoolJob& job, Repertoire built, bool suits) {
  const PoolGeometry& geometry = job.geometry;
  return built.has_tabled && TabledPlan::fits(job) &&
         takes(tabled, suits && geometry.input_pixels() * geometry.channels <= 4096 &&
                           geometry.planes >= greatest(64 * TabledPlan::planes_in_group(job), 512));
}

// Up to a 3x3x3 window of stride 1, it pays to read each window whole.
constexpr double kModestOverlap = 27;

Strategy choose_forward(const PoolJob& job, Repertoire built) {
  const PoolGeometry& geometry = job.geometry;
  const Shape shape(job);
  const auto& [width, channels, cells, shrinkage, overlap, has_one_window] = shape;
  const bool has_direct = fits_direct(job), is_wide = channels >= 3 * job.lanes;
  const bool fills_lanes =
      3 * (channels == 1 ? geometry.planes : channels) > 2 * job.lanes && !has_one_window;
  const auto slides = [&](bool suits) {
    return built.has_sliding && takes(sliding, suits && fills_lanes) &&
           SlidingPlan(geometry, job.lanes).fits();
  };
  const auto stages = [&](bool suits) {
    return built.has_staged && takes(staged, suits) && TilePlan(job).fits;
  };

  // Small planes fit the sliding tiles whole. Those of larger ones read some rows twice.
  const bool is_small = geometry.input_pixels() <= 1024;
  const bool has_short_rows = channels == 1 && 2 * width.output <= job.lanes;
  if (slides(is_small && has_short_rows && overlap > 3)) return sliding;
  const bool suits_shuffles = !has_one_window && shrinkage <= 50 && width.input <= 2 * job.lanes;
  if (takes_tabled(job, built, suits_shuffles && 4 * width.output * channels <= job.lanes))
    return tabled;
  if (fits_rows(job, built.row_windows) &&
      takes(rows, overlap <= 9 && 4 * width.output >= job.lanes))
    return rows;
  const bool has_few_channels =
      channels > 1 && 2 * channels < job.lanes && width.output * channels <= 3 * job.lanes;
  if (takes_tabled(job, built, suits_shuffles && (has_short_rows || has_few_channels)))
    return tabled;
  if (slides(overlap > (!is_small ? 64 : has_direct ? 20 : 3))) return sliding;
  // With stride 1, a few channels are quicker as the plain runs of a staged tile.
  if (has_direct &&
      takes(direct, (is_wide || width.stride > 1) && overlap <= kModestOverlap && !has_one_window))
    return direct;
  // Staging moves every cell, which is quick only where shuffles can do it.
  const bool is_shuffled = width.stride <= kMaxShuffledStride && width.output > 1;
  if (stages(channels == 1 ? is_shuffled && shrinkage <= 150
                           : !is_wide && shrinkage <= 12 && (is_shuffled || !fits_axes(job))))
    return staged;
  // If a window's row fills several vectors, the runs strategy reads it as well and needs no tile.
  const int64_t general_lanes = job.lanes * job.lane_bytes / greatest(job.lane_bytes, 4);
  const int64_t longest_row = channels < general_lanes ? 4 * general_lanes : 1024;
  if (fits_axes(job) && takes(axes, !has_one_window && width.kernel * channels < longest_row))
    return axes;

  // The runs strategy reads each window whole, and wastes lanes on short rows.
  if (slides(overlap > 4 || (channels == 1 && width.kernel < job.lanes))) return sliding;
  if (stages(overlap > 4)) return staged;
  return has_direct && takes(direct, !has_one_window || cells <= 48) ? direct : runs;
}

Strategy choose_mean_adjoint(const PoolJob& job, Repertoire built) {
  const Shape shape(job);
  const bool is_global = shape.has_one_window && job.geometry.cuts_evenly();
  if (is_global && shape.channels == 1 && takes(global)) return global;
  const bool has_short_rows =
      shape.width.input <= 2 * job.lanes && shape.width.input * shape.channels <= 3 * job.lanes;
  if (takes_tabled(job, built, has_short_rows)) return tabled;
  if (fits_direct(job) &&
      takes(direct, shape.channels >= 4 * job.lanes && shape.overlap <= kModestOverlap))
    return direct;
  if (takes(staged, shape.shrinkage <= 20) && TilePlan(job).fits) return staged;
  // Its tiles hold whole rows of the input. The scatter strategy fills long windows as quickly.
  const bool has_single_rows = job.geometry.input_pixels() == shape.width.input;
  const int64_t longest_row = has_single_rows && shape.channels == 1 ? job.lanes : 4096;
  if (fits_axes(job) && takes(axes, shape.width.kernel * shape.channels < longest_row)) return axes;
  return fits_direct(job) && takes(direct) ? direct : scatter;
}

// Scattering takes a step for each window. The others take one for each cell of each window, but
// for a whole vector of windows.
Strategy choose_select_adjoint(const PoolJob& job, Repertoire built) {
  const Shape shape(job);
  if (!has_byte_offsets(job.geometry)) return scatter;
  if (fits_rows(job, built.row_windows) && has_square_windows(job.geometry) && takes(rows))
    return rows;
  if (fits_direct(job) &&
      takes(direct, shape.channels >= 4 * job.lanes && shape.overlap <= kModestOverlap))
    return direct;
  const bool is_small =
      shape.cells <= 9 && shape.shrinkage <= 4 && shape.width.stride <= kMaxShuffledStride;
  return takes(staged, is_small) && TilePlan(job).fits ? staged : scatter;
}

}  // namespace

Strategy choose_strategy(const PoolJob& job, Repertoire repertoire) {
  if (job.is_forward()) return choose_forward(job, repertoire);
  return job.task == Task::mean_adjoint ? choose_mean_adjoint(job, repertoire)
                                        : choose_select_adjoint(job, repertoire);
}

}  // namespace torch_ops::cpu
