#include "cpu/permute/rearrangement.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu {

Rearrangement::Rearrangement(const BlockGeometry& g, int64_t element_bytes, bool to_space,
                             const void* from, void* to)
    : geometry(g),
      element_bytes(element_bytes),
      to_space(to_space),
      from(static_cast<const char*>(from)),
      to(static_cast<char*>(to)) {
  const int64_t depth_channel_step = g.channels_last ? 1 : g.depth_pixels();
  int64_t depth_step = g.channels_last ? g.channels * g.block_cells() : 1;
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

int64_t Rearrangement::shortest_piece() const {
  constexpr int64_t kPieceElements = 16384;
  return least(ceil_div(kPieceElements, row().space_step), row().count);
}

int64_t Rearrangement::space_address(int64_t cell) const {
  int64_t address = 0;
  for (int a = kBlockAxes - 1; a >= 0; cell /= block[a--].count) {
    address += cell % block[a].count * block[a].space_step;
  }
  return address;
}

void Rearrangement::walk(Rows rows, const void* body, Call call) const {
  struct Steps {
    int64_t count, from_bytes, to_bytes;
  };
  constexpr int kMostLoops = 7;
  Steps loops[kMostLoops];  // outermost first
  int rank = 0;
  int64_t total = 1;
  const auto add = [&](const Loop& loop) {
    if (loop.count == 1) return;
    loops[rank++] = {loop.count, from_step(loop) * element_bytes, to_step(loop) * element_bytes};
    total *= loop.count;
  };
  add(batch);
  if (!geometry.channels_last) add(channel);
  for (int a = 0; a < 2; ++a) {
    add(pixel[a]);
    if (rows == Rows::of_space) add(block[a]);
  }
  const Loop& run = row();
  const int64_t piece = shortest_piece();
  const int64_t pieces = run.count / piece;
  const int64_t last_piece = run.count - (pieces - 1) * piece;
  add({pieces, piece * run.depth_step, piece * run.space_step});

  parallel_for(total, piece * run.space_step, [&](Range items) {
    int64_t counters[kMostLoops];
    const char* source = from;
    char* target = to;
    for (int64_t i = rank - 1, rest = items.begin; i >= 0; rest /= loops[i--].count) {
      counters[i] = rest % loops[i].count;
      source += counters[i] * loops[i].from_bytes;
      target += counters[i] * loops[i].to_bytes;
    }
    for (int64_t item = items.begin; item < items.end; ++item) {
      call(body, source, target,
           pieces == 1 || counters[rank - 1] + 1 == pieces ? last_piece : piece);
      for (int i = rank - 1; i >= 0; --i) {
        const int64_t moved = ++counters[i] < loops[i].count ? 1 : 1 - loops[i].count;
        source += moved * loops[i].from_bytes;
        target += moved * loops[i].to_bytes;
        if (moved == 1) break;
        counters[i] = 0;
      }
    }
  });
}

}  // namespace torch_ops::cpu
