#include "cpu/tile_rows.h"

namespace torch_ops::cpu {

TileRows::TileRows(const PoolGeometry& geometry, const TilePlan& plan, Side side, bool is_read)
    : array_size(geometry.planes * geometry.lanes),
      array_lanes(geometry.lanes),
      buffer_lanes(plan.layout.lanes),
      plan_(plan),
      is_read_(is_read),
      array_planes_(geometry.planes) {
  for (int a = 0; a < kPoolAxes; ++a) {
    sizes_[a] = side == Side::input ? geometry.axes[a].input : geometry.axes[a].output;
    phases_[a] = side == Side::input ? plan.phases[a] : 1;
    spans_[a] = phases_[a] * (is_read ? plan.layout.cells[a] : plan.computed[a]);
    array_size *= sizes_[a];
  }
  ways = phases_[2];
  way_pitch = phases_[0] * phases_[1] * plan.layout.phase_pitch;
  cells = spans_[2] / ways;
  real_rows.reserve(plan.layout.planes * spans_[0] * spans_[1]);
}

TileRows::~TileRows() = default;

int64_t TileRows::origin_of(const Tile& tile) const {
  int64_t pixel = tile.plane;
  for (int a = 0; a < kPoolAxes; ++a) pixel = pixel * sizes_[a] + tile.cell[a] * phases_[a];
  return pixel * array_lanes + tile.lane;
}

void TileRows::move_to(const Tile& tile) {
  Range real[kPoolAxes];
  for (int a = 0; a < kPoolAxes; ++a) {
    const int64_t first = tile.cell[a] * phases_[a];
    real[a] = Range{-first, sizes_[a] - first}.clipped(spans_[a]);
  }
  origin = origin_of(tile);
  lanes = least(buffer_lanes, array_lanes - tile.lane);
  real_pixels = real[2];

  const int64_t planes = least(plan_.layout.planes, array_planes_ - tile.plane);
  if (planes == planes_ && real[0] == real_[0] && real[1] == real_[1]) return;
  planes_ = planes;
  real_[0] = real[0];
  real_[1] = real[1];
  list_rows();
}

// In the array's order, which within each phase is also the buffer's.
void TileRows::list_rows() {
  const TileLayout& layout = plan_.layout;
  const int64_t array_pitch = sizes_[2] * array_lanes;
  real_rows.clear();
  padding_rows.clear();
  for (int64_t plane = 0; plane < planes_; ++plane) {
    for (int64_t d = 0; d < spans_[0]; ++d) {
      const int64_t array_row = (plane * sizes_[0] + d) * sizes_[1];
      const int64_t buffer_row = (plane * layout.cells[0] + d / phases_[0]) * layout.cells[1];
      int64_t in_buffer = d % phases_[0] * layout.phase_pitch + buffer_row * layout.row_pitch;
      for (int64_t h = 0; h < spans_[1]; in_buffer += layout.row_pitch) {
        for (int64_t phase = 0; phase < phases_[1]; ++phase, ++h) {
          const int64_t place = in_buffer + phase * phases_[0] * layout.phase_pitch;
          if (real_[0].contains(d) && real_[1].contains(h)) {
            real_rows.push_back({(array_row + h) * array_pitch, place});
          } else if (is_read_) {
            padding_rows.push_back(place);
          }
        }
      }
    }
  }
}

}  // namespace torch_ops::cpu
