#include "cpu/pool/staged/tile_rows.h"

#include <algorithm>

namespace torch_ops::cpu {

TileRows::TileRows(const PoolGeometry& geometry, const TilePlan& plan, Side side, bool is_read)
    : array_size(geometry.planes * geometry.channels),
      channels(geometry.channels),
      plan_(plan),
      is_read_(is_read),
      skips_(is_read && side == Side::input),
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
}

// Out of line, as TilePlan's is.
TileRows::~TileRows() = default;

void TileRows::move_to(const Tile& tile) {
  Range real[kPoolAxes];
  origin = tile.plane;
  for (int a = 0; a < kPoolAxes; ++a) {
    const int64_t first = (tile.cell[a] - (is_read_ ? plan_.lead[a] : 0)) * phases_[a];
    real[a] = Range{-first, sizes_[a] - first}.clipped(spans_[a]);
    origin = origin * sizes_[a] + first;
  }
  origin *= channels;
  real_pixels = real[2];

  const int64_t planes = least(plan_.layout.planes, array_planes_ - tile.plane);
  Listing* listing = std::ranges::find_if(listings_, [&](const Listing& kept) {
    return kept.planes == planes && kept.real_depth == real[0] && kept.real_height == real[1];
  });
  if (listing == std::end(listings_)) {
    listing = &listings_[listed_++ % kListings];
    *listing = {planes, real[0], real[1]};
    list_rows(*listing);
  }
  real_rows = listing->real_rows;
  padding_rows = listing->padding_rows;
}

// In the array's order, which within each phase is also the buffer's.
void TileRows::list_rows(Listing& listing) const {
  const TileLayout& layout = plan_.layout;
  const int64_t array_pitch = sizes_[2] * channels;
  auto& real = listing.real_rows;
  auto& padding = listing.padding_rows;
  for (int64_t d = 0; d < spans_[0]; ++d) {
    for (int64_t h = 0; h < spans_[1]; ++h) {
      if (skips_ && !(plan_.is_tapped(0, d % phases_[0]) && plan_.is_tapped(1, h % phases_[1])))
        continue;
      const int64_t phase = h % phases_[1] * phases_[0] + d % phases_[0];
      const int64_t row = d / phases_[0] * layout.cells[1] + h / phases_[1];
      const int64_t in_buffer = phase * layout.phase_pitch + row * layout.row_pitch;
      if (listing.real_depth.contains(d) && listing.real_height.contains(h)) {
        real.push_back({(d * sizes_[1] + h) * array_pitch, in_buffer});
      } else if (is_read_) {
        padding.push_back(in_buffer);
      }
    }
  }

  // Each later plane's rows are those of the one before, moved on.
  const Row step{sizes_[0] * sizes_[1] * array_pitch,
                 layout.cells[0] * layout.cells[1] * layout.row_pitch};
  const size_t reals = real.size(), paddings = padding.size();
  real.resize(reals * listing.planes);
  padding.resize(paddings * listing.planes);
  for (size_t i = reals; i < real.size(); ++i)
    real[i] = {real[i - reals].in_array + step.in_array,
               real[i - reals].in_buffer + step.in_buffer};
  for (size_t i = paddings; i < padding.size(); ++i)
    padding[i] = padding[i - paddings] + step.in_buffer;
}

}  // namespace torch_ops::cpu
