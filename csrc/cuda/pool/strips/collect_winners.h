// Adds the gradient of each window to the cell that won it, if that cell is in a strip.
#pragma once

#include "cuda/pool/strips/window_reader.h"

namespace torch_ops::cuda {

// Each cell compares its own offset in a window with the winner's. sums[d] is the same strip d
// further on in depth, which the windows read with the tap rows.z_tap + d.
template <int kDepth, class Reader>
TORCH_OPS_DEVICE void collect_winners(const Reader& reader, const WindowRows& rows,
                                      typename Reader::Sums (*sums)[Reader::kCells]) {
  using Window = typename Reader::Window;
  // For a window to ignore. No winner has this offset, or a larger one.
  constexpr int32_t kNoOffset = kByteOffsetCells;
  const PoolShape<int32_t>& shape = reader.shape;
  reader.for_each_column(rows, [&](int32_t, int32_t x_tap, const auto& windows) {
#pragma unroll
    for (int r = 0; r < Reader::kRows; ++r) {
      const int32_t top = Reader::is_tap(x_tap) && reader.is_real(rows, r)
                              ? offset_in<Window>(shape, rows.z_tap, 0, x_tap)
                              : kNoOffset;
#pragma unroll
      for (int d = 0; d < kDepth; ++d) {
        reader.for_each_cell(rows, r, [&](int c, int32_t y_tap) {
          windows[r].add_to(sums[d][c], top + offset_in<Window>(shape, d, y_tap, 0), 1);
        });
      }
    }
  });
}

}  // namespace torch_ops::cuda
