#pragma once

#include "cpu/pool/staged/tile_rows.h"
#include "cpu/runtime/lookahead.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Prefetches one side's array for the tiles to come, while the present one is computed.
class TileLookahead {
 public:
  // `moves_per_step` elements are staged or unstaged in one step.
  template <class Element>
  TileLookahead(const TilePlan& plan, const TileRows& side, const Element* array,
                int64_t moves_per_step, int64_t pass_steps)
      : TileLookahead(plan, array, side.array_size * sizeof(Element),
                      moves_per_step * sizeof(Element), pass_steps) {}

  Lookahead at(int64_t tile_index) {
    lookahead_.move_to(static_cast<int64_t>(tile_bytes_ * static_cast<double>(tile_index)) + lead_);
    return lookahead_.within(array_bytes_);
  }

 private:
  TileLookahead(const TilePlan& plan, const void* array, int64_t array_bytes, int64_t step_bytes,
                int64_t pass_steps)
      : array_bytes_(array_bytes),
        tile_bytes_(static_cast<double>(array_bytes) / static_cast<double>(plan.tile_count)),
        lead_(static_cast<int64_t>(tile_bytes_ * static_cast<double>(plan.tiles_per_band)) +
              kStreamAhead) {
    const auto bytes = static_cast<int64_t>(tile_bytes_) + 1;
    lookahead_ = {array, 0, bytes, ceil_div(bytes, step_bytes) + pass_steps};
  }

  int64_t array_bytes_;
  double tile_bytes_;
  int64_t lead_;
  Lookahead lookahead_;
};

// The passes move both sides' lookaheads on.
struct Lookaheads {
  Lookahead read;
  Lookahead written;

  TORCH_OPS_INLINE void step() {
    read.step();
    written.step();
  }
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
