// The axes strategy serves adaptive windows, whose lengths vary, and long ones that abut. It
// reduces a cache-sized tile one axis at a time. A *pass* sees the tile as [lines][axis][inner], so
// a window of any length is a few vector loads, `inner` apart. If `inner` is too short to fill a
// vector, the tile is first transposed, so that each lane has lines of its own.
//
// The average's adjoint is the same job from the output to the input, in which each cell's
// window is the outputs that read it.
#pragma once

#include "core/pool_geometry.h"

namespace torch_ops::cpu {

// Walks along adaptive windows without dividing.
class WindowWalk {
 public:
  WindowWalk() = default;

  // Cells are counted from this window's first.
  TORCH_OPS_INLINE WindowWalk(AdaptiveWindows windows, int64_t first)
      : whole_(windows.cells / windows.count),
        part_(windows.cells % windows.count),
        count_(windows.count),
        fraction_(first * windows.cells % windows.count) {}

  TORCH_OPS_INLINE Range next() {
    const int64_t begin = position_;
    const bool carries = fraction_ + part_ >= count_;
    fraction_ += part_ - (carries ? count_ : 0);
    position_ += whole_ + carries;
    return {begin, position_ + (fraction_ > 0)};
  }

 private:
  int64_t whole_ = 1, part_ = 0, count_ = 1;
  int64_t position_ = 0, fraction_ = 0;
};

// The same job. The windows of the outermost axis repeat if its sizes have a common factor.
PoolGeometry with_repeats_as_planes(PoolGeometry geometry);

// From [lines][cells][inner] to [lines][windows][inner].
struct AxisPass {
  int64_t lines, cells, windows, inner;
  WindowWalk walk;
  int64_t offset_step;
  int64_t lane_lines;  // how many lines a lane takes at once, or 0 if the tile is not transposed
};

// Some whole planes, or a band of one plane across its outermost axis.
struct AxesTile {
  int64_t planes;
  Range sources[kPoolAxes], targets[kPoolAxes];
  Range source_elements, target_elements;
  AxisPass passes[kPoolAxes];
  int pass_count;

  int64_t most_between() const;  // elements, after a pass that is not the last
};

class AxesPlan {
 public:
  // Outermost first shrinks a tile soonest. Innermost first grows it latest, and keeps a window's
  // cells in row-major order.
  enum class Order : uint8_t { outermost_first, innermost_first };

  // The order of a forward call. An adjoint's is innermost first.
  TORCH_OPS_INLINE static Order forward_order(const PoolGeometry& geometry, bool selects,
                                              int64_t lanes) {
    return selects || geometry.channels >= lanes ? Order::innermost_first : Order::outermost_first;
  }

  AxesPlan(const PoolGeometry& geometry, bool is_adjoint, Order order, int64_t lanes);

  AxesTile tile(int64_t number) const;

  int64_t tiles;
  int64_t tile_work;
  // In elements: the most that any tile has on its source side, on its target side, between
  // passes, and while it is transposed.
  int64_t most_sources, most_targets, most_between, most_transposed = 0;

 private:
  void choose_tiles(bool is_adjoint);
  void find_sizes();
  AxesTile tile(Range planes, Range sources, Range targets) const;

  const PoolGeometry& geometry_;
  Order order_;
  int64_t lanes_;
  AdaptiveWindows windows_[kPoolAxes];
  int banded_ = 0;
  int64_t source_row_, target_row_;  // the elements at one position of the banded axis
  int64_t tile_planes_ = 1, band_ = 1, bands_ = 1;
};

}  // namespace torch_ops::cpu
