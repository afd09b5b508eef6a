// Windows that overlap vertically: a thread reduces each row under its strip once, and merges rows.
#pragma once

#include "cuda/pool/strips/strips.h"
#include "cuda/pool/writer.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {

template <class Reduction, class Slots, class Window, int kOutputs>
struct PoolStrips {
  using Cell = typename Reduction::Cell;
  using Totals = typename Writer<Reduction, Slots>::Totals;

  static constexpr int kResidentBlocks = Slots::kChannels > 1                                ? 2
                                         : Reduction::kTracksOffsets && Window::kStride == 1 ? 3
                                                                                             : 4;

  // How many rows are in flight together: all of them, if their number is known.
  static constexpr int kRows = Window::kIsFixed ? (kOutputs - 1) * Window::kStride + Window::kKernel
                                                : (Slots::kCount > 4 ? 2 : 4);

  PoolShape<int32_t> shape;
  StripOrder<Slots::kChannels> order;
  Writer<Reduction, Slots> writer;
  const Cell* input;

  PoolStrips(const PoolGeometry& geometry, int64_t depth, const Reduction& reduction,
             const Cell* input, const Outputs<Cell>& outputs)
      : shape(geometry),
        order(depth, ceil_div(geometry.axes[1].output, kOutputs), geometry.axes[2].output,
              geometry.channels),
        writer(geometry, reduction, outputs),
        input(input) {}

  int64_t items() const { return writer.slots.planes * order.items_per_plane(); }

  TORCH_OPS_DEVICE void operator()(int32_t item) const {
    const Site<int32_t> at = site(item);
    const int32_t top = shape.height.start(at.y);
    const auto z_taps = shape.depth.real_taps(at.z);

    Totals totals[kOutputs];
    clear(totals, at, z_taps.begin);
    for_each_in(z_taps, [&](int32_t z_tap) {
      const int32_t z = shape.depth.start(at.z) + z_tap;
      if constexpr (Window::kIsFixed) return take_rows(totals, at, z, z_tap, 0);
      const int32_t end =
          lesser(kOutputs - 1 + Window::kernel(shape.height), shape.height.input.divisor - top);
#pragma unroll 1
      for (int32_t first = greater(-top, 0); first < end; first += kRows) {
        take_rows(totals, at, z, z_tap, first);
      }
    });
    write(totals, at);
  }

  // Of the strip's first window.
  TORCH_OPS_DEVICE Site<int32_t> site(int32_t item) const {
    Site<int32_t> at = order.site(item);
    at.y = lesser(at.y * kOutputs, shape.height.output.divisor - kOutputs);
    return at;
  }

  // For windows whose first real plane is at `z_tap`.
  TORCH_OPS_DEVICE void clear(Totals (&totals)[kOutputs], const Site<int32_t>& at,
                              int32_t z_tap) const {
    const int32_t x_tap = shape.width.real_taps(at.x).begin;
#pragma unroll
    for (int o = 0; o < kOutputs; ++o) {
      const int32_t y_tap = o < Window::kMargin ? greater(-shape.height.start(at.y) - o, 0) : 0;
      totals[o] = writer.identity(offset_in<Window>(shape, z_tap, y_tap, x_tap));
    }
  }

  TORCH_OPS_DEVICE void write(const Totals (&totals)[kOutputs], const Site<int32_t>& at) const {
    const int32_t across = shape.depth.counted_taps(at.z) * shape.width.counted_taps(at.x);
    const int32_t first = shape.output_element(at);
#pragma unroll
    for (int o = 0; o < kOutputs; ++o) {
      writer.write(first + o * shape.width.output.divisor * order.pixel_size(), totals[o],
                   shape.template divisor<typename Reduction::Divisor>(
                       across * shape.height.counted_taps(at.y + o)));
    }
  }

  // Takes in kRows rows of plane z, starting `first` below the top of the strip's first window.
  TORCH_OPS_DEVICE void take_rows(Totals (&totals)[kOutputs], const Site<int32_t>& at, int32_t z,
                                  int32_t z_tap, int32_t first) const {
    const int32_t y = shape.height.start(at.y) + first;
    const int32_t left = shape.width.start(at.x);
    const auto x_taps = shape.width.real_taps(at.x);
    const auto may_be_outside = [](int r) {
      return r < Window::kMargin || kRows - r <= Window::kMargin;
    };
    const auto read = [&](int r, int32_t x, int step) {
      const int32_t row = may_be_outside(r) ? nearest(y + r, shape.height.input.divisor) : y + r;
      const int32_t corner = shape.input_element({at.plane, z, 0, x, at.channel});
      const int32_t cell = corner + (row * shape.width.input.divisor + step) * order.pixel_size();
      return writer.slots.input.load(input + cell);
    };

    Totals rows[kRows];
    if constexpr (Window::kIsFixed) {
      // At a border, the columns that are read move inwards. The second is always in the window.
      const int32_t x = Window::kMargin == 0
                            ? left
                            : nearest(left, shape.width.input.divisor - Window::kKernel + 1);
      Pack<Cell, Slots::kCount> cells[kRows][Window::kKernel];
#pragma unroll
      for (int i = 0; i < kRows * Window::kKernel; ++i)
        cells[i / Window::kKernel][i % Window::kKernel] =
            read(i / Window::kKernel, x, i % Window::kKernel);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        Totals before = writer.lift(cells[r][0], x - left);
        rows[r] = writer.lift(cells[r][1], x - left + 1);
        writer.append(before, rows[r]);
        if (x >= left) rows[r] = before;
        if constexpr (Window::kKernel == 3) {
          if (x <= left) writer.append(rows[r], writer.lift(cells[r][2], x - left + 2));
        }
      }
    } else {
#pragma unroll
      for (int r = 0; r < kRows; ++r) rows[r] = writer.identity(x_taps.begin);
      for_each_in(x_taps, [&](int32_t x_tap) {
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          writer.append(rows[r], writer.lift(read(r, left + x_tap, 0), x_tap));
        }
      });
    }

#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int o = 0; o < kOutputs; ++o) {
        const int32_t y_tap = first + r - o * Window::kStride;
        if ((!may_be_outside(r) || shape.height.contains(y + r)) &&
            is_within(y_tap, Window::kernel(shape.height))) {
          writer.append(totals[o], rows[r], offset_in<Window>(shape, z_tap, y_tap, 0));
        }
      }
    }
  }
};

template <class Slots, class Window, int kOutputs, class Reduction, class Cell>
void pool_strips(const PoolGeometry& geometry, Strip<Window, kOutputs>, const Reduction& reduction,
                 const Cell* input, const Outputs<Cell>& outputs) {
  announce(Strategy::strips);
  const PoolStrips<Reduction, Slots, Window, kOutputs> body(geometry, geometry.axes[0].output,
                                                            reduction, input, outputs);
  launch(body.items(), body);
}

}  // namespace torch_ops::cuda
