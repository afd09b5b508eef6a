// The loops that walk the depth form and the space form of an array together.
#pragma once

#include "core/block_geometry.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Longer rows are cut up, so that even one is shared between threads.
inline constexpr int64_t kPieceElements = 16384;

// Loops around a row of depth pixels, outermost first, with their steps in elements on both sides.
struct Loops {
  struct Loop {
    int64_t count, depth_step, space_step;
  };
  static constexpr int kMax = 7;

  void add(Loop loop) {
    if (loop.count > 1) loops[rank++] = loop;
  }

  static int64_t shortest_piece(Loop row) {
    return least(ceil_div(kPieceElements, row.space_step), row.count);
  }

  // Calls body(depth offset, space offset, pixels) on every piece of every row.
  template <class Body>
  void for_each_row(Loop row, const Body& body) const {
    const int64_t piece = shortest_piece(row);
    const int64_t pieces = row.count / piece;
    Loops all = *this;
    all.loops[all.rank++] = {pieces, piece * row.depth_step, piece * row.space_step};
    int64_t total = 1;
    for (int i = 0; i < all.rank; ++i) total *= all.loops[i].count;

    parallel_for(total, piece * row.space_step, [&, body](Range items) {
      int64_t counters[kMax];
      int64_t depth = 0;
      int64_t space = 0;
      for (int64_t i = all.rank - 1, rest = items.begin; i >= 0; rest /= all.loops[i--].count) {
        counters[i] = rest % all.loops[i].count;
        depth += counters[i] * all.loops[i].depth_step;
        space += counters[i] * all.loops[i].space_step;
      }
      for (int64_t item = items.begin; item < items.end; ++item) {
        const int64_t done = counters[all.rank - 1];
        body(depth, space, done + 1 == pieces ? row.count - done * piece : piece);
        for (int i = all.rank - 1; i >= 0; --i) {
          const Loop loop = all.loops[i];
          const int64_t moved = ++counters[i] < loop.count ? 1 : 1 - loop.count;
          depth += moved * loop.depth_step;
          space += moved * loop.space_step;
          if (moved == 1) break;
          counters[i] = 0;
        }
      }
    });
  }

  int rank = 0;
  Loop loops[kMax];
};

// The steps, in elements, of every axis of the job.
struct Steps {
  explicit Steps(const BlockGeometry& g) {
    const int64_t depth_lanes = g.channels_last ? g.channels * g.block_cells() : 1;
    const int64_t depth_channel_step = g.channels_last ? 1 : g.depth_pixels();
    int64_t depth_step = depth_lanes;
    int64_t space_step = g.channels_last ? g.channels : 1;
    int64_t cell_step = 1;
    for (int a = kBlockAxes - 1; a >= 0; --a) {
      block[a] = {g.blocks[a], g.depth_channel(0, cell_step) * depth_channel_step, space_step};
      pixel[a] = {g.sizes[a], depth_step, space_step * g.blocks[a]};
      depth_step *= g.sizes[a];
      space_step *= g.sizes[a] * g.blocks[a];
      cell_step *= g.blocks[a];
    }
    channel = {g.channels, g.depth_channel(1, 0) * depth_channel_step,
               g.channels_last ? 1 : space_step};
    const int64_t image = g.channels * g.block_cells() * g.depth_pixels();
    batch = {g.batch, image, image};
  }

  Loops::Loop batch, channel, pixel[kBlockAxes], block[kBlockAxes];
};

// The loops around the rows of the space form, in its memory order.
inline Loops space_rows(const BlockGeometry& geometry, const Steps& steps) {
  Loops loops;
  loops.add(steps.batch);
  if (!geometry.channels_last) loops.add(steps.channel);
  for (int a = 0; a < 2; ++a) {
    loops.add(steps.pixel[a]);
    loops.add(steps.block[a]);
  }
  return loops;
}

// The loops around the rows of a channels-last depth form.
inline Loops depth_rows(const Steps& steps) {
  Loops loops;
  loops.add(steps.batch);
  for (int a = 0; a < 2; ++a) loops.add(steps.pixel[a]);
  return loops;
}

// Where a row-major cell of a block is in the space form, relative to the block's first.
inline int64_t space_offset(const Steps& steps, int64_t cell) {
  int64_t offset = 0;
  for (int a = kBlockAxes - 1; a >= 0; cell /= steps.block[a--].count) {
    offset += cell % steps.block[a].count * steps.block[a].space_step;
  }
  return offset;
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
