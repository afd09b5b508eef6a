// Adds the gradients of an average's windows to the cells of a strip.
#pragma once

#include "cuda/pool/strips/window_reader.h"

namespace torch_ops::cuda {

// Sums each row of windows along the width, divided by the depth's and the width's part of the
// divisor. An overridden divisor is applied here in full.
template <class Reader>
TORCH_OPS_DEVICE void sum_window_rows(const Reader& reader, const WindowRows& rows,
                                      typename Reader::Sums (&totals)[Reader::kRows]) {
  const PoolShape<int32_t>& shape = reader.shape;
  reader.for_each_column(rows, [&](int32_t x, int32_t x_tap, const auto& windows) {
    const float weight = reciprocal(
        shape.divisor<float>(shape.depth.counted_taps(rows.z) * shape.width.counted_taps(x)));
#pragma unroll
    for (int r = 0; r < Reader::kRows; ++r) {
      if (Reader::is_tap(x_tap)) windows[r].add_to(totals[r], 0, weight);
    }
  });
}

// Every cell of a window gets the same, so a row of windows is summed once, and its total is then
// added to each cell that it reads, divided by the height's part of the divisor.
template <class Reader>
TORCH_OPS_DEVICE void collect_even(const Reader& reader, const WindowRows& rows,
                                   typename Reader::Sums (&sums)[Reader::kCells]) {
  const PoolShape<int32_t>& shape = reader.shape;
  typename Reader::Sums totals[Reader::kRows] = {};
  sum_window_rows(reader, rows, totals);
#pragma unroll
  for (int r = 0; r < Reader::kRows; ++r) {
    const auto counted = static_cast<float>(shape.height.counted_taps(rows[r]));
    const float weight = shape.float_override != 0 ? 1 : reciprocal(counted);
    reader.for_each_cell(rows, r, [&](int c, int32_t) {
#pragma unroll
      for (int slot = 0; slot < Reader::N; ++slot) {
        if (reader.is_real(rows, r)) sums[c][slot] = fmaf(totals[r][slot], weight, sums[c][slot]);
      }
    });
  }
}

}  // namespace torch_ops::cuda
