// A *span* is one thread's share of a row: kInputs neighbouring input elements in an adjoint, and
// kOutputs neighbouring output elements going forward. Each is a *slot*. A span provides:
//
//   column(x, slot)                          the column of a slot, given that of slot 0
//   for_each_cell(shape, row, x, add)        add(slot, tap, cell) over each window's real cells,
//                                            from left to right
//   for_each_reader(shape, x, windows, add)  add(slot, tap, share) over the windows that read each
//                                            cell, with shares from windows.read<N>(column)
#pragma once

#include "cuda/kernels/elements.h"
#include "cuda/kernels/launch.h"
#include "cuda/kernels/pool_shape.h"

namespace torch_ops::cuda {

// N lanes of one pixel. With N = 1, this serves every geometry and alignment.
template <int N>
struct AcrossLanes {
  static constexpr int kInputs = N;
  static constexpr int kOutputs = N;

  template <class Index>
  TORCH_OPS_INLINE static Index column(Index x, int) {
    return x;
  }

  template <class Index, class T, class Add>
  TORCH_OPS_INLINE static void for_each_cell(const PoolShape<Index>& shape, const T* row, Index x,
                                             const Add& add) {
    const auto taps = shape.width.real_taps(x);
#pragma unroll 2
    for (Index tap = taps.begin; tap < taps.end; ++tap) {
      const auto cells = load<N>(row + shape.width.position(x, tap) * shape.lanes.divisor);
#pragma unroll
      for (int slot = 0; slot < N; ++slot) add(slot, tap, cells[slot]);
    }
  }

  template <class Index, class Windows, class Add>
  TORCH_OPS_INLINE static void for_each_reader(const PoolShape<Index>& shape, Index x,
                                               const Windows& windows, const Add& add) {
    shape.width.for_each_reader(x, [&](Index window, Index tap) {
      const auto shares = windows.template read<N>(window);
#pragma unroll
      for (int slot = 0; slot < N; ++slot) add(slot, tap, shares[slot]);
    });
  }
};

// N columns of a channels-first input, and the windows that start over them. The window is a
// constant, so which cell feeds which slot is settled by the compiler. It overhangs the N columns
// by at most one cell on each side.
template <int N, int kKernel, int kStride, int kPad>
struct AlongRow {
  static_assert(kPad <= 1 && kKernel - kStride - kPad <= 1 && N % kStride == 0);
  static constexpr int kInputs = N;
  static constexpr int kOutputs = N / kStride;

  static bool fits(const PoolGeometry& geometry) {
    const PoolAxis& width = geometry.axes[kPoolAxes - 1];
    return geometry.lanes == 1 && width.kernel == kKernel && width.stride == kStride &&
           width.dilation == 1 && width.pad_before == kPad && width.input % N == 0 &&
           width.output * kStride == width.input;
  }

  template <class Index>
  TORCH_OPS_INLINE static Index column(Index x, int slot) {
    return x + slot;
  }

  template <class Index, class T, class Add>
  TORCH_OPS_INLINE static void for_each_cell(const PoolShape<Index>& shape, const T* row, Index x,
                                             const Add& add) {
    const Index first = x * kStride;
    const auto cells = load<N>(row + first);
#pragma unroll
    for (int slot = 0; slot < kOutputs; ++slot) {
#pragma unroll
      for (int tap = 0; tap < kKernel; ++tap) {
        const int cell = slot * kStride - kPad + tap;
        if (cell >= 0 && cell < N) {
          add(slot, tap, cells[cell]);
        } else if (shape.width.contains(first + cell)) {
          add(slot, tap, row[first + cell]);
        }
      }
    }
  }

  template <class Index, class Windows, class Add>
  TORCH_OPS_INLINE static void for_each_reader(const PoolShape<Index>& shape, Index x,
                                               const Windows& windows, const Add& add) {
    const auto spread = [&](int window, const auto& share) {
#pragma unroll
      for (int tap = 0; tap < kKernel; ++tap) {
        const int cell = window * kStride - kPad + tap;
        if (cell >= 0 && cell < N) add(cell, tap, share);
      }
    };
    const Index first = x / kStride;
    const auto shares = windows.template read<kOutputs>(first);
    if (kKernel > kStride + kPad && first > 0) spread(-1, windows.template read<1>(first - 1)[0]);
#pragma unroll
    for (int window = 0; window < kOutputs; ++window) spread(window, shares[window]);
    if (kPad > 0 && first + kOutputs < shape.width.output.divisor) {
      spread(kOutputs, windows.template read<1>(first + kOutputs)[0]);
    }
  }
};

// Calls visit(Span{}, Index{}) with the widest span that the geometry and the alignment allow.
template <class T, class Visit>
void with_span(const PoolGeometry& geometry, bool aligned, const Visit& visit) {
  with_index(largest_index(geometry), [&]<class Index>(Index index) {
    constexpr int N = kPackSize<T>;
    if (!aligned) return visit(AcrossLanes<1>{}, index);
    if (geometry.lanes % N == 0) return visit(AcrossLanes<N>{}, index);
    // Each of these is a kernel to compile, so they are kept to what networks commonly use.
    if constexpr (std::is_same_v<Compute<T>, float> && std::is_same_v<Index, int32_t>) {
      if (AlongRow<N, 2, 2, 0> span; span.fits(geometry)) return visit(span, index);
      if (AlongRow<N, 3, 2, 0> span; span.fits(geometry)) return visit(span, index);
      if (AlongRow<N, 3, 2, 1> span; span.fits(geometry)) return visit(span, index);
      if (AlongRow<N, 3, 1, 1> span; span.fits(geometry)) return visit(span, index);
    }
    visit(AcrossLanes<1>{}, index);
  });
}

}  // namespace torch_ops::cuda
