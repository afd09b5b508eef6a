// Upper bounds on how much of the input a window has, and the other way round.
#pragma once

#include "core/pool_geometry.h"

namespace torch_ops::cpu {

TORCH_OPS_INLINE int64_t most_real_taps(const PoolAxis& axis) {
  return least(axis.kernel, ceil_div(axis.input, axis.dilation));
}

TORCH_OPS_INLINE int64_t most_real_cells(const PoolGeometry& geometry) {
  int64_t cells = 1;
  for (const PoolAxis& axis : geometry.axes) cells *= most_real_taps(axis);
  return cells;
}

// No cell is in more windows than this.
TORCH_OPS_INLINE int64_t most_readers(const PoolGeometry& geometry) {
  return geometry.most_readers(0) * geometry.most_readers(1) * geometry.most_readers(2);
}

}  // namespace torch_ops::cpu
