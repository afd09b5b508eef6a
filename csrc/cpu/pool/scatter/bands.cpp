#include "cpu/pool/scatter/bands.h"

#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu {

Bands Bands::of_input(const PoolGeometry& geometry) {
  return {geometry, /*is_input=*/true};
}

Bands Bands::of_output(const PoolGeometry& geometry) {
  return {geometry, /*is_input=*/false};
}

Bands::Bands(const PoolGeometry& geometry, bool is_input)
    : geometry_(geometry), is_input_(is_input), sizes_{geometry.planes} {
  for (int a = 0; a < kPoolAxes; ++a)
    sizes_[1 + a] = is_input ? geometry.axes[a].input : geometry.axes[a].output;
  const int64_t all = is_input ? geometry.input_size() : geometry.output_size();
  const int64_t share = greatest(all / thread_count(), kElementsPerThread);
  const int64_t most = least(share, kMostElements);

  // A window that straddles bands is looked at by each, so a band is several windows thick.
  constexpr int64_t kWindowsInBand = 8;
  int64_t layer = all / sizes_[0], wanted = 1;
  while (cut_ < kPoolAxes) {
    const PoolAxis& next = geometry.axes[cut_];
    const int64_t next_wanted = is_input ? kWindowsInBand * least(next.extent(), next.input) : 1;
    const bool is_thin_enough =
        layer <= kTargetElements || next_wanted >= sizes_[cut_ + 1] || wanted > kWindowsInBand;
    if (layer <= most && is_thin_enough) break;
    layer /= sizes_[++cut_];
    wanted = next_wanted;
  }
  thickness_ = least(greatest(kTargetElements / layer, wanted), greatest(most / layer, 1));
  const int64_t parts = ceil_div(sizes_[cut_], thickness_);
  thickness_ = ceil_div(sizes_[cut_], parts);
  count = all / (layer * sizes_[cut_]) * ceil_div(sizes_[cut_], thickness_);
  most_elements = thickness_ * layer;
  most_columns = cut_ == kPoolAxes ? thickness_ : sizes_[kPoolAxes];
}

Band Bands::operator[](int64_t number) const {
  Range box[1 + kPoolAxes];
  int64_t first = 0, pitch = geometry_.channels, size = pitch;
  for (int a = kPoolAxes; a >= 0; --a) {
    box[a] = {0, sizes_[a]};
    if (a <= cut_) {
      const int64_t step = a == cut_ ? thickness_ : 1, parts = ceil_div(sizes_[a], step);
      box[a] = Range{0, step}.shifted(number % parts * step).clipped(sizes_[a]);
      number /= parts;
    }
    first += box[a].begin * pitch;
    pitch *= sizes_[a];
    size *= box[a].size();
  }
  Band band{{box[0]}, {}, {first, first + size}};
  for (int a = 0; a < kPoolAxes; ++a) {
    band.cells[a] = box[1 + a];
    band.windows[a] = !is_input_  ? box[1 + a]
                      : a >= cut_ ? Range{0, geometry_.axes[a].output}
                                  : geometry_.windows_over(a, box[1 + a]);
  }
  return band;
}

}  // namespace torch_ops::cpu
