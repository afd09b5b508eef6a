#pragma once

#include "core/common.h"

namespace torch_ops {

inline constexpr int kBlockAxes = 3;

// Two dense arrays in the same layout that hold the same elements:
//   the depth form, (batch, channels * block_cells(), sizes...), and
//   the space form, (batch, channels, sizes * blocks...).
// Lower ranks have leading axes with size and block 1.
struct BlockGeometry {
  int64_t batch = 1;
  int64_t channels = 1;
  int64_t sizes[kBlockAxes] = {1, 1, 1};
  int64_t blocks[kBlockAxes] = {1, 1, 1};
  bool block_major = true;  // DCR; otherwise CRD
  bool channels_last = false;

  TORCH_OPS_INLINE int64_t block_cells() const { return blocks[0] * blocks[1] * blocks[2]; }
  TORCH_OPS_INLINE int64_t depth_pixels() const { return sizes[0] * sizes[1] * sizes[2]; }

  // The depth form's channel for a space channel and a row-major cell of the block.
  TORCH_OPS_INLINE int64_t depth_channel(int64_t channel, int64_t cell) const {
    return block_major ? cell * channels + channel : channel * block_cells() + cell;
  }
};

}  // namespace torch_ops
