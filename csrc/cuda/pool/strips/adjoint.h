// Pooling's adjoints by strips. A thread owns kCells rows of one input column. It loads each window
// over them once, collects what the window gives to each cell, and writes the sums.
#pragma once

#include "cuda/pool/strips/collect_even.h"
#include "cuda/pool/strips/collect_winners.h"
#include "cuda/pool/strips/window_reader.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {

template <class Shares, class Slots, class Window, int kCells>
struct AdjointStrips {
  using T = typename Shares::Cell;
  using Reader = WindowReader<Shares, Slots, Window, kCells>;
  using Sums = typename Reader::Sums;

  static constexpr int kResidentBlocks =
      Slots::kChannels > 1 || (Shares::kEven && Window::kKernel == 3) ? 2 : 4;

  // The longest chain of additions in collect(), for a cell that so many rows and columns of
  // windows read.
  static int64_t longest_sum(int64_t rows, int64_t columns) {
    if (Shares::kEven) return rows + columns;
    return Window::kIsFixed ? rows * columns : rows + Reader::kRows * columns;
  }

  Reader reader;
  T* grad_input;

  AdjointStrips(const PoolGeometry& geometry, int64_t depth, const Shares& shares, T* grad_input)
      : reader(geometry, depth, shares), grad_input(grad_input) {}

  int64_t items() const { return reader.slots.planes * reader.order.items_per_plane(); }

  TORCH_OPS_DEVICE void operator()(int32_t item) const {
    const PoolShape<int32_t>& shape = reader.shape;
    const Site<int32_t> at = reader.order.site(item);
    const int32_t y = reader.first_row(at);
    // So many rows of windows start above the strip and reach into it.
    const int32_t above = (Window::kernel(shape.height) - 1) / Window::kStride;

    Sums sums[kCells] = {};
    shape.depth.for_each_plain_reader(at.z, [&](int32_t z, int32_t z_tap) {
      if constexpr (Window::kIsFixed) return collect({at, z, z_tap, y, -above}, sums);
      const int32_t end = lesser(shape.height.output.divisor - y, Reader::kStarts);
#pragma unroll 1
      for (int32_t first = -lesser(above, y); first < end; first += Reader::kRows) {
        collect({at, z, z_tap, y, first}, sums);
      }
    });
    write(sums, at, y);
  }

  TORCH_OPS_DEVICE void collect(const WindowRows& rows, Sums (&sums)[kCells]) const {
    if constexpr (Shares::kEven) {
      collect_even(reader, rows, sums);
    } else if constexpr (Window::kIsFixed) {
      collect_winners<1>(reader, rows, &sums);
    } else {
      Sums parts[kCells] = {};  // keep the chain of additions short
      collect_winners<1>(reader, rows, &parts);
#pragma unroll
      for (int c = 0; c < kCells; ++c) sums[c] += parts[c];
    }
  }

  // The strip starts where row y of the windows does. Its ends may be in the padding.
  TORCH_OPS_DEVICE void write(const Sums (&sums)[kCells], const Site<int32_t>& at,
                              int32_t y) const {
    const PoolShape<int32_t>& shape = reader.shape;
    const int32_t top = shape.height.start(y);
    const int32_t first = shape.input_element({at.plane, at.z, top, at.x, at.channel});
#pragma unroll
    for (int c = 0; c < kCells; ++c) {
      const bool may_be_outside = c < Window::kMargin || kCells - c < Window::kStride;
      if (may_be_outside && !shape.height.contains(top + c)) continue;
      const int32_t address = first + c * shape.width.input.divisor * reader.order.pixel_size();
      reader.slots.input.store(grad_input + address, convert<T>(sums[c]));
    }
  }
};

template <class Slots, class Window, int kCells, class Shares>
void adjoint_strips(const PoolGeometry& geometry, Strip<Window, kCells>, const Shares& shares,
                    typename Shares::Cell* grad_input) {
  announce(Strategy::strips);
  const AdjointStrips<Shares, Slots, Window, kCells> body(geometry, geometry.axes[0].input, shares,
                                                          grad_input);
  launch(body.items(), body);
}

}  // namespace torch_ops::cuda
