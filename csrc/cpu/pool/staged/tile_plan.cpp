#include "cpu/pool/staged/tile_plan.h"

#include <algorithm>
#include <ranges>

#include "core/strategy.h"
#include "cpu/reduce/short_chain.h"

namespace torch_ops::cpu {
namespace {

constexpr int64_t kTargetTileBytes = 16 << 10;  // stays in L1 beside the data streaming through
constexpr int64_t kRoomyTileBytes = 128 << 10;  // worth it to recompute less of the halo
constexpr int64_t kMaxTileBytes = 2 << 20;

// Beyond this, planning alone takes longer than another strategy would.
constexpr int64_t kMostPhases = 32;

// A tile's *halo* is the cells that it reads beyond those that it computes, which its neighbour
// reads again. If memory allows, a tile is this many times as long as its halo.
constexpr int64_t kTileToHalo = 16;

// What a pass costs beyond its taps, in taps.
constexpr int64_t kPassOverhead = 2;

// Sizes near 2^60 are valid, so products are capped.
int64_t capped_product(int64_t a, int64_t b) {
  constexpr int64_t kCap = int64_t{1} << 30;
  return std::min(std::min(a, kCap) * std::min(b, kCap), kCap);
}

// The smallest size that covers `total` in as few parts as `limit` does.
int64_t evened(int64_t limit, int64_t total) {
  return ceil_div(total, ceil_div(total, limit));
}

}  // namespace

TilePlan::TilePlan(const PoolJob& job) : job_(job), geometry_(job.geometry) {
  if (geometry_.is_adaptive) return;  // its taps' distances vary from window to window
  for (int a = 0; a < kPoolAxes; ++a) {
    const PoolAxis& axis = geometry_.axes[a];
    // Taps that read padding in every window are left out. In window 0, the taps that remain read
    // the positions from `first` to `last`.
    const Range used{axis.real_taps(axis.output - 1).begin, axis.real_taps(0).end};
    const int64_t first = axis.start(0) + used.begin * axis.dilation;
    const int64_t last = axis.start(0) + (used.end - 1) * axis.dilation;
    // The stride of an axis with one window does not matter. Taking one that spans the window
    // keeps the passes from computing windows that do not exist.
    phases[a] = axis.output == 1 ? last + 1 : axis.stride;
    if (phases[a] > kMostPhases) return;
    axes_[a] = {
        .taps = used,
        .shifts = {floor_div(first, phases[a]), floor_div(last, phases[a]) + 1},
        .total = job.is_forward() ? axis.output : ceil_div(axis.input, phases[a]),
    };
    // The taps' phases repeat after at most phases[a] taps.
    for (int64_t tap = 0; tap < least(used.size(), phases[a]); ++tap)
      axes_[a].tapped |= uint64_t{1}
                         << (first + tap * axis.dilation - axes_[a].shifts.begin * phases[a]) %
                                phases[a];
    lead[a] = job.is_forward() ? -axes_[a].shifts.begin : axes_[a].shifts.end - 1;
  }
  if (!choose_tile()) return;
  choose_groups();
  // The passes add in the lanes' own precision, which is accurate only for a short chain.
  int64_t chain = 0;
  for (const Range group : groups_) chain += tap_count(group);
  const bool adds = job.task == Task::sum || !job.is_forward();
  fits = !adds || chain <= kShortChain;
}

// Out of line, so that no instruction set has a copy that the linker could share.
TilePlan::~TilePlan() = default;

int64_t TilePlan::phase_count(Range axes) const {
  int64_t count = 1;
  for (int64_t a = axes.begin; a < axes.end; ++a) count = capped_product(count, phases[a]);
  return count;
}

int64_t TilePlan::tap_count(Range axes) const {
  int64_t count = 1;
  for (int64_t a = axes.begin; a < axes.end; ++a) count *= axes_[a].taps.size();
  return count;
}

int64_t TilePlan::staged_cells(const int64_t (&tile)[kPoolAxes]) const {
  int64_t count = capped_product(phase_count({0, kPoolAxes}), geometry_.channels);
  for (int a = 0; a < kPoolAxes; ++a) count = capped_product(count, tile[a] + axes_[a].reach());
  return count;
}

bool TilePlan::choose_tile() {
  const int64_t per_vector = job_.lanes;
  // Start with a tile kTileToHalo times as long as its halo, whose rows fill several vectors. Halve
  // that ratio until the tile is small enough.
  for (int64_t halos = kTileToHalo; halos >= 1; halos /= 2) {
    for (int a = 0; a < kPoolAxes; ++a) {
      const int64_t floor = a == 2 ? ceil_div(2 * halos * per_vector, geometry_.channels) : 1;
      computed[a] =
          std::min(axes_[a].total, std::max(floor, capped_product(halos, axes_[a].reach())));
    }
    if (staged_cells(computed) * job_.lane_bytes <= kRoomyTileBytes) break;
  }
  const int64_t slack = capped_product(phase_count({0, kPoolAxes}), 2 * per_vector);
  if ((staged_cells(computed) + slack) * job_.lane_bytes > kMaxTileBytes) return false;

  // Then grow it in memory order, so that it reads and writes long runs.
  const int64_t budget = kTargetTileBytes / job_.lane_bytes;
  bool whole = true;
  for (int a = kPoolAxes - 1; a >= 0; --a) {
    const int64_t reach = axes_[a].reach();
    const int64_t per_cell = staged_cells(computed) / (computed[a] + reach);
    if (whole) computed[a] = std::max(computed[a], budget / per_cell - reach);
    // The number of tiles is rounded to the nearest, as each extra one reads another halo.
    const int64_t parts = std::max<int64_t>((axes_[a].total + computed[a] / 2) / computed[a], 1);
    computed[a] = ceil_div(axes_[a].total, parts);
    layout.cells[a] = computed[a] + reach;
    whole = whole && parts == 1;
  }
  const int64_t plane_cells = staged_cells(computed);
  const int64_t wanted = std::max(budget, std::min(2 * slack, kRoomyTileBytes / job_.lane_bytes));
  layout.planes = whole ? evened(std::max<int64_t>(wanted / plane_cells, 1), geometry_.planes) : 1;

  // Aligned rows load and store faster, so rows are padded to whole vectors if that adds at most a
  // fifth.
  const int64_t row = layout.cells[2] * geometry_.channels;
  layout.row_pitch = 6 * row >= 5 * round_up(row, per_vector) ? round_up(row, per_vector) : row;
  // Storing a row may spill most of a vector past its end.
  layout.phase_pitch = round_up(layout.planes * cell_pitch(-1), per_vector) + per_vector;
  return true;
}

// Axis -1 is the planes.
int64_t TilePlan::cell_pitch(int64_t axis) const {
  if (axis == 2) return geometry_.channels;
  return layout.row_pitch * (axis < 1 ? layout.cells[1] : 1) * (axis < 0 ? layout.cells[0] : 1);
}

// Taking axes one at a time turns a product of taps into a sum, at the price of more passes.
void TilePlan::choose_groups() {
  static const std::vector<Range> kSplits[] = {
      {{0, 3}}, {{2, 3}, {0, 2}}, {{1, 3}, {0, 1}}, {{2, 3}, {1, 2}, {0, 1}}};
  const auto cost = [&](const std::vector<Range>& split) {
    int64_t total = 0;
    for (const Range group : split)
      total += phase_count({0, group.begin}) * (tap_count(group) + kPassOverhead);
    return total;
  };
  // A maximum's adjoint compares each tap's offset with the winner's. An offset spans all the axes,
  // so they must share one pass.
  groups_ =
      job_.task == Task::select_adjoint ? kSplits[0] : *std::ranges::min_element(kSplits, {}, cost);
}

// Appends the taps of a window over `axes`, in row-major order. For an adjoint, `only_phases`
// names the phase being computed, and a tap's distance leads back to the window that read it.
void TilePlan::add_taps(Range axes, const int64_t* only_phases) {
  const auto add_from = [&](const auto& self, int64_t a, int64_t distance, int64_t offset) -> void {
    if (a == axes.end) {
      taps.push_back({static_cast<int32_t>(distance), static_cast<int32_t>(offset)});
      return;
    }
    const PoolAxis& axis = geometry_.axes[a];
    for (int64_t tap = axes_[a].taps.begin; tap < axes_[a].taps.end; ++tap) {
      const int64_t position = axis.start(0) + tap * axis.dilation;
      const int64_t shift = floor_div(position, phases[a]);
      const int64_t phase = position - shift * phases[a];
      if (only_phases != nullptr && phase != only_phases[a]) continue;
      const int64_t step = only_phases != nullptr
                               ? (axes_[a].shifts.end - 1 - shift) * cell_pitch(a)
                               : (shift - axes_[a].shifts.begin) * cell_pitch(a) +
                                     phase * phase_count({0, a}) * layout.phase_pitch;
      self(self, a + 1, distance + step, offset + tap * geometry_.offset_step(static_cast<int>(a)));
    }
  };
  add_from(add_from, axes.begin, 0, 0);
}

// A pass may write where it reads, since it never reads behind the cell that it writes.
void TilePlan::schedule_forward() {
  buffer_size = phase_count({0, kPoolAxes}) * layout.phase_pitch + kPassVectors * job_.lanes;
  const int64_t spare = buffer_size;
  int64_t unneeded = layout.phase_pitch - layout.planes * cell_pitch(-1);
  for (const Range group : groups_) {
    for (int64_t a = group.begin; a < group.end; ++a) unneeded += axes_[a].reach() * cell_pitch(a);
    const int64_t first = std::ssize(taps);
    add_taps(group, nullptr);
    const int64_t length = phase_count({0, group.begin}) * layout.phase_pitch - unneeded;
    passes.push_back({0, 0, length, {first, std::ssize(taps)}});
    factor_last_pass(spare);
  }
}

// A long list of taps is often a short one, repeated at a fixed step. One pass can then total the
// short one, and another its repeats: 25 taps become 5 and 5. If some are left over, a maximum's
// repeats take them in by overlapping. A sum reads them from the cells, so its totals go to
// `spare`.
void TilePlan::factor_last_pass(int64_t spare) {
  const Pass whole = passes.back();
  const std::vector<Tap> listed(taps.begin() + whole.taps.begin, taps.end());
  const int64_t count = std::ssize(listed);
  const auto step_at = [&](int64_t i, int64_t period) {
    return Tap{listed[i + period].distance - listed[i].distance,
               listed[i + period].offset - listed[i].offset};
  };
  const auto length_for = [&](int64_t period) {
    return whole.length + (count / period - 1) * step_at(0, period).distance;
  };
  int64_t period = 0, least_cost = count * whole.length;
  for (int64_t tried = 2; 2 * tried <= count; ++tried) {
    const int64_t cost =
        (tried + count % tried + kPassOverhead) * length_for(tried) + count / tried * whole.length;
    const auto repeats = [&](int64_t i) { return step_at(i, tried) == step_at(0, tried); };
    if (cost < least_cost && length_for(tried) > whole.length &&
        std::ranges::all_of(std::views::iota(int64_t{0}, count - tried), repeats)) {
      period = tried;
      least_cost = cost;
    }
  }
  if (!uses(Strategy::factored, period > 0)) return;

  const int64_t left_over = count % period, kept = job_.task == Task::sum ? left_over : 0;
  const int64_t target = kept > 0 ? spare : 0;
  taps.resize(whole.taps.begin + period + left_over - kept);
  const int64_t second = std::ssize(taps);
  const Tap step = step_at(0, period);
  for (int32_t i = 0; i < count / period; ++i)
    taps.push_back({static_cast<int32_t>(target + i * step.distance), i * step.offset});
  taps.insert(taps.end(), listed.end() - kept, listed.end());
  passes.back() = {0, target, length_for(period), {whole.taps.begin, second}};
  passes.push_back({0, 0, whole.length, {second, std::ssize(taps)}});
  buffer_size = std::max(buffer_size, target + length_for(period) + kPassVectors * job_.lanes);
}

// Not in place: a group of axes has one pass for each of its phases. They all read the previous
// group's result, so each writes a new part of the buffer.
void TilePlan::schedule_adjoint() {
  const int64_t overrun = kPassVectors * job_.lanes;
  int64_t unneeded = layout.phase_pitch - layout.planes * cell_pitch(-1);
  buffer_size = layout.phase_pitch + overrun;
  for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) {
    for (int64_t a = group->begin; a < group->end; ++a)
      unneeded += axes_[a].reach() * cell_pitch(a);
    const int64_t source = result_start;
    const int64_t size = phase_count({0, group->begin}) * layout.phase_pitch;
    result_start = buffer_size;
    for (int64_t index = 0; index < phase_count(*group); ++index) {
      int64_t phase[kPoolAxes] = {};
      for (int64_t a = group->begin; a < group->end; ++a) {
        phase[a] = index / phase_count({group->begin, a}) % phases[a];
      }
      const int64_t first = std::ssize(taps);
      add_taps(*group, phase);
      passes.push_back({source, buffer_size, size - unneeded, {first, std::ssize(taps)}});
      buffer_size += size;
    }
    buffer_size += overrun;
  }
}

void TilePlan::schedule() {
  job_.is_forward() ? schedule_forward() : schedule_adjoint();
  for (const Pass& pass : passes) {
    pass_steps += ceil_div(pass.length, kPassVectors * job_.lanes) * pass.taps.size();
  }

  tile_count = ceil_div(geometry_.planes, layout.planes);
  bool is_thick = layout.planes > 1;
  for (int a = 0; a < kPoolAxes; ++a) {
    const int64_t parts = ceil_div(axes_[a].total, computed[a]);
    tile_count *= parts;
    if (is_thick) tiles_per_band *= parts;
    is_thick = is_thick || phases[a] * layout.cells[a] > 1;
  }
}

Tile TilePlan::tile(int64_t index) const {
  Tile result{};
  for (int a = kPoolAxes - 1; a >= 0; --a) {
    const int64_t parts = ceil_div(axes_[a].total, computed[a]);
    result.cell[a] = index % parts * computed[a];
    index /= parts;
  }
  result.plane = index * layout.planes;
  return result;
}

void TilePlan::advance(Tile& tile) const {
  for (int a = kPoolAxes - 1; a >= 0; --a) {
    tile.cell[a] += computed[a];
    if (tile.cell[a] < axes_[a].total) return;
    tile.cell[a] = 0;
  }
  tile.plane += layout.planes;
}

}  // namespace torch_ops::cpu
