// The one place that chooses how a pooling call runs.
#pragma once

#include "cpu/pool/staged/tile_plan.h"
#include "cpu/reduce/short_chain.h"

namespace torch_ops::cpu {

// The direct strategy keeps lists of this many taps. Larger windows are listed again for each use.
inline constexpr int64_t kDirectListTaps = 128;

// The global strategies cut a plane into pieces of this many pixels. The last takes the remainder.
inline constexpr int64_t kPiecePixels = 1 << 14;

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

// Whether the rows strategy can reduce once the rows that neighbouring windows share.
bool windows_slide_down(const PoolGeometry& geometry);

enum class Strategy : uint8_t {
  global,         // kernels/pool_global.h
  global_lanes,   // the same, for channels-last
  rows,           // kernels/pool_rows.h
  staged,         // kernels/pool_staged.h
  direct,         // kernels/pool_direct.h, a vector of channels at a time
  direct_scalar,  // the same, one element at a time
  scatter,        // kernels/window_offsets.cpp
};

// The choice sets the order of sums, so it never depends on the number of threads.
Strategy choose_strategy(const PoolGeometry& geometry, Direction direction, LaneShape lane,
                         const TilePlan& plan);

// No window holds more real cells than this, and no cell is in more windows than that.
int64_t most_real_cells(const PoolGeometry& geometry);
int64_t most_readers(const PoolGeometry& geometry);

}  // namespace torch_ops::cpu
