#pragma once

#include "cpu/pool/bounds.h"

namespace torch_ops::cpu {

// How many of the innermost axes have one window, which is just the whole axis. A window's rows
// are then one run.
TORCH_OPS_INLINE int joined_axes(const PoolGeometry& geometry) {
  int joined = 0;
  for (int a = kPoolAxes - 1; a > 0 && geometry.axes[a - 1].dilation == 1; --a, ++joined) {
    const PoolAxis& axis = geometry.axes[a];
    if (axis.output > 1 || axis.kernel != axis.input || axis.pad_before > 0 || axis.dilation > 1)
      break;
  }
  return joined;
}

// The taps of a window's row, as they lie in a vector that is loaded from the first of them.
struct Packing {
  // A row is the window's part of the width, and of the `joined` axes before it.
  TORCH_OPS_INLINE Packing(const PoolGeometry& geometry, int64_t lanes, int joined = 0) {
    const PoolAxis& width = geometry.axes[2];
    for (int a = kPoolAxes - 1 - joined; a < kPoolAxes; ++a)
      row *= most_real_taps(geometry.axes[a]);
    pitch = least(width.dilation, width.input) * geometry.channels;
    while (2 * pixels * geometry.channels <= lanes) pixels *= 2;
    taps = least(least(greatest(lanes - geometry.channels, 0) / pitch + 1, pixels), row);
  }

  int64_t row = 1;     // the most taps in one
  int64_t pitch;       // between taps
  int64_t pixels = 1;  // that a vector has room for, rounded down to a power of two
  int64_t taps;        // in a vector
};

}  // namespace torch_ops::cpu
