// The sliding strategy serves windows that overlap or abut: any stride up to the kernel size, with
// no dilation. Each lane has a plane of its own, or a channel, so a tile is an array of vectors
// with no padding, and is reduced one axis at a time.
//
// Along an axis, windows go in groups of ceil(kernel / stride), which all hold the last cell of the
// first. The part of each that ends there comes from a running total that goes backwards, and the
// rest from one that goes forwards. With kernel 3 and stride 1:
//
//     cells       a b c d e
//     window 0    a b c
//     window 1      b c | d
//     window 2        c | d e
//
// So a cell takes at most three merges, however long the windows, and cells stay in order. This is
// van Herk's, and Gil and Werman's, method.
#pragma once

#include "core/pool_geometry.h"

namespace torch_ops::cpu {

// A tile is a band across the outermost axis that is longer than one cell.
struct SlidingPlan {
  SlidingPlan(const PoolGeometry& geometry, int64_t lanes);

  // If not, the rest of the plan is not valid.
  bool fits() const { return bands > 0; }

  int banded = 0;    // that axis
  int64_t band = 0;  // windows, on that axis
  int64_t bands = 0;
  int64_t groups = 0;       // of planes or of channels, each of which fills a vector
  int64_t tile_pixels = 0;  // at most, at any stage
};

}  // namespace torch_ops::cpu
