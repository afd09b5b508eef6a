#include "cpu/pool/axes/plan.h"

#include <algorithm>

#include "core/strategy.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu {
namespace {

constexpr int64_t kTileElements = 8192;
constexpr int64_t kLongestTransposedLine = 8 * kTileElements;

int axis_at(int step, AxesPlan::Order order) {
  return order == AxesPlan::Order::outermost_first ? step : kPoolAxes - 1 - step;
}

// Transposing costs about as much as two passes, so it has to fill that many times more lanes.
bool is_worth_transposing(int64_t lines, int64_t inner, int64_t lanes) {
  return uses(Strategy::transposed, least(lines, lanes) > 2 * inner);
}

}  // namespace

PoolGeometry with_repeats_as_planes(PoolGeometry geometry) {
  for (PoolAxis& axis : geometry.axes) {
    const int64_t repeats = std::gcd(axis.input, axis.output);
    geometry.planes *= repeats;
    axis = adaptive_axis(axis.input / repeats, axis.output / repeats);
    if (axis.input * axis.output > 1) break;
  }
  return geometry;
}

int64_t AxesTile::most_between() const {
  int64_t most = 0;
  for (int i = 0; i + 1 < pass_count; ++i)
    most = greatest(most, passes[i].lines * passes[i].windows * passes[i].inner);
  return most;
}

AxesPlan::AxesPlan(const PoolGeometry& geometry, bool is_adjoint, Order order, int64_t lanes)
    : geometry_(geometry),
      order_(order),
      lanes_(lanes),
      source_row_(geometry.channels),
      target_row_(geometry.channels) {
  for (int a = 0; a < kPoolAxes; ++a) {
    const AdaptiveWindows windows{geometry.axes[a].input, geometry.axes[a].output};
    windows_[a] = is_adjoint ? windows.transposed() : windows;
  }
  while (banded_ < kPoolAxes - 1 && windows_[banded_].cells * windows_[banded_].count == 1)
    ++banded_;
  for (int a = banded_ + 1; a < kPoolAxes; ++a) {
    source_row_ *= windows_[a].cells;
    target_row_ *= windows_[a].count;
  }
  choose_tiles(is_adjoint);
  find_sizes();
}

// Tiles do not affect the order of any sum, so they may depend on the number of threads.
void AxesPlan::choose_tiles(bool is_adjoint) {
  constexpr int64_t kMostStreamedPerKept = 16;
  const auto [cells, count] = windows_[banded_];
  const int64_t planes = geometry_.planes;
  const int64_t streamed = greatest(cells * source_row_, count * target_row_);
  // The input, or its gradient, only streams by. What is kept between passes must stay cached.
  const AxesTile plane = tile({0, 1}, {0, cells}, {0, count});
  const int64_t outside = (is_adjoint ? plane.source_elements : plane.target_elements).size();
  const int64_t plane_size =
      std::max({outside, plane.most_between(), streamed / kMostStreamedPerKept});
  const bool may_transpose = is_worth_transposing(lanes_, geometry_.channels, lanes_);
  const bool lines_are_planes = banded_ == kPoolAxes - 1;

  tile_planes_ = kTileElements / plane_size;
  if (may_transpose && lines_are_planes && streamed <= kLongestTransposedLine)
    tile_planes_ = round_up(greatest(tile_planes_, 1), lanes_);
  band_ = count;
  if (tile_planes_ == 0) {
    // The width's pass should have a line for each lane. If that pass comes first, the rows that
    // two bands share go through it twice, and should be few beside the others.
    const int64_t rows = may_transpose && banded_ == kPoolAxes - 2 ? lanes_ : 1;
    const int64_t fewest =
        order_ == Order::outermost_first ? rows : greatest(2 * rows - 2, 2) * count / cells;
    band_ = greatest(kTileElements * count / plane_size, fewest);
    band_ = least(greatest(band_, 1), ceil_div(count, ceil_div(thread_count(), planes)));
  }
  tile_planes_ = least(greatest(tile_planes_, 1), planes);
  bands_ = ceil_div(count, band_);
  tiles = ceil_div(planes, tile_planes_) * bands_;
  tile_work = tile_planes_ * streamed / bands_;
}

void AxesPlan::find_sizes() {
  const auto [cells, count] = windows_[banded_];
  const int64_t widest = least(band_ * cells / count + 2, cells);
  const AxesTile largest = tile({0, tile_planes_}, {0, widest}, {0, band_});
  most_sources = largest.source_elements.size();
  most_targets = largest.target_elements.size();
  most_between = largest.most_between();
  for (int i = 0; i < largest.pass_count; ++i) {
    const AxisPass& pass = largest.passes[i];
    // A narrower band's lanes may take more lines, but no more than fill a tile.
    const int64_t line = greatest(pass.cells, pass.windows) * pass.inner;
    if (pass.lane_lines > 0) {
      const int64_t all = round_up(pass.lines, lanes_) * line;
      most_transposed =
          greatest(most_transposed, least(all, greatest(lanes_ * line, kTileElements)));
    }
  }
}

AxesTile AxesPlan::tile(int64_t number) const {
  const int64_t plane = number / bands_ * tile_planes_, first = number % bands_ * band_;
  const Range targets = Range{first, first + band_}.clipped(windows_[banded_].count);
  return tile(Range{plane, plane + tile_planes_}.clipped(geometry_.planes),
              windows_[banded_].cells_of(targets), targets);
}

AxesTile AxesPlan::tile(Range planes, Range sources, Range targets) const {
  const auto elements = [&](Range band, int64_t rows, int64_t row) {
    return Range{(planes.begin * rows + band.begin) * row,
                 ((planes.end - 1) * rows + band.end) * row};
  };
  AxesTile tile{.planes = planes.size(),
                .source_elements = elements(sources, windows_[banded_].cells, source_row_),
                .target_elements = elements(targets, windows_[banded_].count, target_row_)};
  int64_t sizes[kPoolAxes];
  for (int a = 0; a < kPoolAxes; ++a) {
    tile.sources[a] = a == banded_ ? sources : Range{0, windows_[a].cells};
    tile.targets[a] = a == banded_ ? targets : Range{0, windows_[a].count};
    sizes[a] = tile.sources[a].size();
  }
  for (int step = 0; step < kPoolAxes; ++step) {
    const int a = axis_at(step, order_);
    if (windows_[a].cells == windows_[a].count && a != banded_) continue;
    AxisPass& pass = tile.passes[tile.pass_count++];
    pass = {.lines = planes.size(),
            .cells = sizes[a],
            .windows = tile.targets[a].size(),
            .inner = geometry_.channels,
            .walk = WindowWalk(windows_[a], tile.targets[a].begin),
            .offset_step = geometry_.offset_step(a)};
    for (int other = 0; other < kPoolAxes; ++other) {
      if (other != a) (other < a ? pass.lines : pass.inner) *= sizes[other];
    }
    if (a == kPoolAxes - 1 && is_worth_transposing(pass.lines, pass.inner, lanes_)) {
      const int64_t line = greatest(pass.cells, pass.windows) * pass.inner;
      pass.lane_lines =
          least(ceil_div(pass.lines, lanes_), greatest(kTileElements / (lanes_ * line), 1));
    }
    sizes[a] = pass.windows;
  }
  return tile;
}

}  // namespace torch_ops::cpu
