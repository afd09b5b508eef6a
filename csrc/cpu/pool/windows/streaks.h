#pragma once

#include "core/pool_geometry.h"

namespace torch_ops::cpu {

// A *streak* is evenly spaced windows of one shape, which can share their loops and branches. They
// are neighbours that no border cuts, or else one window in several planes.
struct Streaks {
  static constexpr int kWindows = 4;  // that are taken at once
  static constexpr int64_t kPlanes = 4 * kWindows;
  static constexpr int64_t kLargestWindow = 2048;  // that is worth fewer jobs to share out

  Streaks() = default;  // of one window each

  TORCH_OPS_INLINE explicit Streaks(const PoolGeometry& geometry) {
    const PoolAxis& width = geometry.axes[2];
    const Range uncut = geometry.is_adaptive ? Range{} : width.uncut_windows();
    if (uncut.size() >= least(geometry.planes, kPlanes)) {
      columns = uncut;
      input_step = least(width.stride, width.input) * geometry.channels;
    } else if (geometry.window_cells() <= kLargestWindow) {
      planes = least(geometry.planes, geometry.planes < 4 * kPlanes ? kWindows : kPlanes);
      input_step = geometry.input_pixels() * geometry.channels;
      output_step = geometry.output_pixels();
    }
    longest = greatest(columns.size(), planes);
  }

  Range columns;
  int64_t planes = 1;
  int64_t longest = 1;
  int64_t input_step = 0;   // in elements
  int64_t output_step = 1;  // in pixels
};

}  // namespace torch_ops::cpu
