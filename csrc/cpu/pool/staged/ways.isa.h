#pragma once

#include <span>

#include "cpu/pool/staged/tile_rows.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

using Rows = std::span<const TileRows::Row>;

// Calls body(ways) if the rows are plain runs of elements that shuffles can deal out.
template <class Body>
TORCH_OPS_INLINE bool with_shuffled_ways(const TileRows& tile, const Body& body) {
  static_assert(kMaxShuffledStride == 4);
  return (tile.ways == 1 || tile.channels == 1) && with_constant<1, 2, 3, 4>(tile.ways, body);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
