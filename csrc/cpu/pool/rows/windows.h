#pragma once

#include "core/pool_geometry.h"

namespace torch_ops::cpu {

// The widths and strides that the rows strategy is compiled for.
struct RowWindow {
  int kernel, stride;

  // Windows that abut also serve narrower ones with their stride, by leaving out the last taps.
  TORCH_OPS_INLINE constexpr int fewest_taps() const { return kernel == stride ? 2 : kernel; }

  TORCH_OPS_INLINE bool serves(const PoolAxis& axis) const {
    return axis.stride == stride && axis.kernel >= fewest_taps() && axis.kernel <= kernel;
  }
};
inline constexpr RowWindow kRowWindows[] = {{2, 1}, {2, 2}, {3, 1}, {3, 2}, {3, 3}, {4, 4}};
inline constexpr size_t kCommonRowWindows = 4;  // the first ones
inline constexpr int kWidestRowWindow = 4;

// Whether the windows are alike along the height and the width, and have no depth.
TORCH_OPS_INLINE bool has_square_windows(const PoolGeometry& geometry) {
  const auto& [depth, height, width] = geometry.axes;
  return depth.is_identity() && height.kernel == width.kernel && height.stride == width.stride &&
         height.dilation == 1;
}

}  // namespace torch_ops::cpu
