// The rows strategy, for max pool's adjoint with a square window. It goes down the windows of a
// band, a vector of columns at a time. The rows that they share are summed in registers, so each
// cell is written once.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/rows/windows.h"
#include "cpu/pool/scatter/bands.h"
#include "cpu/runtime/lookahead.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/masked.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Reads the lanes that are inside an array of `size`. The others repeat its ends.
template <class V, class Stored>
TORCH_OPS_INLINE V load_clamped(const Stored* array, int64_t at, int64_t size) {
  if (at >= 0 && at + kWidth<V> <= size) [[likely]]
    return load_as<V>(array + at);
  Stored copy[kWidth<V>];
  for (int i = 0; i < kWidth<V>; ++i) copy[i] = array[least(greatest(at + i, 0), size - 1)];
  return load_as<V>(copy);
}

// Lane i has the kStride cells from `column + i * kStride` on, in every row of the band. A row
// spills onto the next, so the columns must come from last to first.
template <int kKernel, int kStride, class Stored>
void select_down(const PoolGeometry& geometry, const AdjointArrays<Stored> arrays, const Band& band,
                 int64_t column, Lookahead& lookahead) {
  static_assert(kStride <= 2, "the padding can only swap the phases");
  using V = Vec<float>;
  using Ints = IntsFor<V>;
  constexpr int N = kWidth<V>;
  const PoolAxis height = geometry.axes[1], width = geometry.axes[2];

  // For each tap along the width: the first lane's window, and each lane's offset for that tap.
  int64_t windows[kKernel];
  Ints offsets[kKernel];
  TORCH_OPS_UNROLL for (int tap = 0; tap < kKernel; ++tap) {
    windows[tap] = tap < kStride ? ceil_div(column + width.pad_before - tap, kStride)
                                 : windows[tap - kStride] - 1;
    const Ints exists = lane_mask<Ints>(Range{0, width.output}.shifted(-windows[tap]));
    offsets[tap] = blend(exists, splat<Ints>(tap), splat<Ints>(kByteOffsetCells));
  }
  const bool are_swapped = (column + width.pad_before) % kStride != 0;
  const int parts = column + N < width.input ? kStride : 1;
  const int64_t depth = geometry.axes[0].input, outputs = geometry.output_size();
  const Range planes{band.planes.begin * depth + band.cells[0].begin,
                     (band.planes.end - 1) * depth + band.cells[0].end};
  const Range rows = band.cells[1];
  const int64_t top = greatest(ceil_div(rows.begin + height.pad_before + 1 - kKernel, kStride), 0);
  const int64_t end = band.elements.end, to_step = kStride * width.input;
  Lookahead ahead = lookahead;

  for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
    V sums[kKernel][kStride] = {};
    int64_t window = top, row = height.start(top);
    int64_t from = (plane * height.output + top) * width.output;
    int64_t to = (plane * height.input + row) * width.input + column;
    // Takes in a row of windows, and writes the rows of cells that no later one reads.
    const auto step = [&](auto is_inner) TORCH_OPS_LAMBDA_INLINE {
      const auto read = [&]<class Any>(Any, const auto* array, int tap) TORCH_OPS_LAMBDA_INLINE {
        if (tap == 0) prefetch(array + from + windows[0], kStreamAhead);
        return is_inner ? load_as<Any>(array + from + windows[tap])
                        : load_clamped<Any>(array, from + windows[tap], outputs);
      };
      TORCH_OPS_UNROLL for (int tap = 0; tap < kKernel; ++tap) {
        if (!is_inner && window >= height.output) break;
        const V grad = read(V(), arrays.grad, tap);
        const Ints rest = read(Ints(), arrays.offsets, tap) - offsets[tap];
        TORCH_OPS_UNROLL for (int i = 0; i < kKernel; ++i) {
          sums[i][tap % kStride] = add_if_equal(sums[i][tap % kStride], grad, rest, i * kKernel);
        }
      }
      TORCH_OPS_UNROLL for (int i = 0; i < kStride; ++i) {
        if (!is_inner && !rows.contains(row + i)) continue;
        if (are_swapped) std::swap(sums[i][0], sums[i][kStride - 1]);
        interleave(sums[i]);
        TORCH_OPS_UNROLL for (int part = 0; part < kStride; ++part) {
          if (part == parts) break;
          const int64_t at = to + i * width.input + part * N;
          ahead.step();
          store_first_as(arrays.grad_input + at, sums[i][part],
                         is_inner ? N : greatest(end - at, 0));
        }
      }
      TORCH_OPS_UNROLL for (int i = 0; i < kKernel; ++i) {
        TORCH_OPS_UNROLL for (int phase = 0; phase < kStride; ++phase) {
          sums[i][phase] = i + kStride < kKernel ? sums[i + kStride][phase] : V{};
        }
      }
    };
    while (row < rows.end) {
      // Inner steps stay within the windows, the band and the arrays.
      const int64_t last_from = least(
          outputs - N - windows[0],
          from + width.output * (least(height.output - window, (rows.end - row) / kStride) - 1));
      const int64_t last_to = end - (kStride - 1) * width.input - kStride * N;
      if (row >= rows.begin && from + windows[kKernel - 1] >= 0) {
        for (; from <= last_from && to <= last_to; from += width.output, to += to_step) {
          step(std::true_type());
          ++window;
          row += kStride;
        }
        if (row >= rows.end) break;
      }
      step(std::false_type());
      ++window;
      row += kStride;
      from += width.output;
      to += to_step;
    }
  }
  lookahead = ahead;
}

// The windows must be square, and one of the common kRowWindows must serve them.
template <class Stored>
void select_adjoint_rows(const PoolGeometry& geometry, const AdjointArrays<Stored>& arrays) {
  announce(Strategy::rows);
  constexpr int N = kLanes<float>;
  const PoolAxis& width = geometry.axes[2];
  decltype(&select_down<2, 2, Stored>) select = nullptr;
  unrolled<kCommonRowWindows>([&](auto i) {
    constexpr RowWindow kWindow = kRowWindows[i];
    if (kWindow.serves(width)) select = select_down<kWindow.kernel, kWindow.stride, Stored>;
  });
  const Bands bands = Bands::of_input(geometry);
  const int64_t step = width.stride * N;
  parallel_for(bands.count, bands.most_elements, [&](Range numbers) {
    for (int64_t number = numbers.begin; number < numbers.end; ++number) {
      const Band band = bands[number];
      const Range columns = band.cells[2];
      const int64_t stores = band.elements.size() / columns.size() * ceil_div(columns.size(), N);
      Lookahead ahead = Lookahead(arrays.grad_input, band.elements.end * sizeof(Stored),
                                  band.elements.size() * sizeof(Stored), stores)
                            .within(geometry.input_size() * sizeof(Stored));
      for (int64_t i = (columns.size() - 1) / step * step; i >= 0; i -= step)
        select(geometry, arrays, band, columns.begin + i, ahead);
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
