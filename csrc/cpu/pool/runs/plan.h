// The runs strategy reads each window's rows in memory order. It needs no lists of taps and no
// tiles, so it takes any call.
//
// Channels that fill a vector have one running total for each vector of them. With fewer, the lanes
// go along a row, and several windows' totals are then *folded* into one vector of results.
#pragma once

#include "core/pool_geometry.h"
#include "cpu/pool/packing.h"

namespace torch_ops::cpu {

struct RunPlan {
  static constexpr int64_t kMostTotals = 256;  // in a batch, as vectors

  RunPlan(const PoolGeometry& geometry, int64_t lanes);

  // What the window with this number in the result divides by.
  int64_t divisor_of(int64_t window) const;

  const PoolGeometry& geometry;
  int64_t lanes;
  int joined;
  Packing packing;
  int64_t vectors;  // of channels

  // Large windows are cut into *pieces* if they are few, so that even one is shared between
  // threads. Any other is one piece.
  int64_t per_window;
  int64_t pieces;
  int64_t batch;  // the most pieces in one

  // A streak is some of these columns, or else one window in several planes.
  Range columns;
  bool crosses_planes = false;
};

}  // namespace torch_ops::cpu
