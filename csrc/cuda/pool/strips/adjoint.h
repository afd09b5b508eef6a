// Pooling's adjoints by strips: a thread owns kCells rows of one input column, and reads each
// window over them once. Strips are counted from the top of the padding, so each starts where a
// window does.
#pragma once

#include "cuda/pool/shares.h"
#include "cuda/pool/strips/strips.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {

template <class Shares, class Slots, class Window, int kCells>
struct AdjointStrips {
  using T = typename Shares::Cell;
  static constexpr int N = Slots::kCount;
  using Sums = Pack<float, N>;
  static_assert(kCells % Window::kStride == 0);

  static constexpr int kResidentBlocks =
      Slots::kChannels > 1 || (Shares::kEven && Window::kKernel == 3) ? 2 : 4;

  // Rows of windows: those that start in a strip, that read one cell, and that are in flight
  // together, which is all of them if their number is known.
  static constexpr int kStarts = kCells / Window::kStride;
  static constexpr int kReaders = ceil_div(Window::kKernel, Window::kStride);
  static constexpr int kRows = Window::kIsFixed ? kStarts + kReaders - 1 : (N > 4 ? 2 : 4);

  // The longest chain of additions, for a cell that so many rows and columns of windows read.
  static int64_t longest_sum(int64_t rows, int64_t columns) {
    if (Shares::kEven) return rows + columns;
    return Window::kIsFixed ? rows * columns : rows + kRows * columns;
  }

  PoolShape<int32_t> shape;
  StripOrder<Slots::kChannels> order;
  int32_t last_start;  // the first row of windows in the last strip
  Slots slots;
  Shares shares;
  T* grad_input;

  AdjointStrips(const PoolGeometry& geometry, int64_t depth, const Shares& shares, T* grad_input)
      : shape(geometry),
        order(depth, ceil_div(padded_rows(geometry), kCells), geometry.axes[2].input,
              geometry.channels),
        last_start(
            static_cast<int32_t>(ceil_div(padded_rows(geometry), Window::kStride) - kStarts)),
        slots(geometry),
        shares(shares),
        grad_input(grad_input) {}

  static int64_t padded_rows(const PoolGeometry& geometry) {
    return geometry.axes[1].pad_before + geometry.axes[1].input;
  }

  int64_t items() const { return slots.planes * order.items_per_plane(); }

  TORCH_OPS_DEVICE void operator()(int32_t item) const {
    const Site<int32_t> at = order.site(item);
    const int32_t y = first_row(at);
    const int32_t above = (Window::kernel(shape.height) - 1) / Window::kStride;

    Sums sums[kCells] = {};
    shape.depth.for_each_plain_reader(at.z, [&](int32_t z, int32_t z_tap) {
      if constexpr (Window::kIsFixed) return collect(sums, {at, z, z_tap, y, -above});
      const int32_t end = lesser(shape.height.output.divisor - y, kStarts);
#pragma unroll 1
      for (int32_t first = -lesser(above, y); first < end; first += kRows) {
        collect(sums, {at, z, z_tap, y, first});
      }
    });
    write(sums, at, y);
  }

  // Of the windows that start in a strip. A sliding strip's order of additions depends on where it
  // starts, so those must not overlap.
  TORCH_OPS_DEVICE int32_t first_row(const Site<int32_t>& at) const {
    return Window::kIsFixed ? lesser(at.y * kStarts, last_start) : at.y * kStarts;
  }

  TORCH_OPS_DEVICE void write(const Sums (&sums)[kCells], const Site<int32_t>& at,
                              int32_t y) const {
    const int32_t top = shape.height.start(y);
    const int32_t first = shape.input_element({at.plane, at.z, top, at.x, at.channel});
#pragma unroll
    for (int c = 0; c < kCells; ++c) {
      const bool may_be_outside = c < Window::kMargin || kCells - c < Window::kStride;
      if (may_be_outside && !shape.height.contains(top + c)) continue;
      slots.input.store(grad_input + (first + c * shape.width.input.divisor * order.pixel_size()),
                        convert<T>(sums[c]));
    }
  }

  static constexpr int32_t kNoOffset = kByteOffsetCells;  // matches no winner

  // kRows rows of windows over the strip `at`, starting `first` below row y of plane z.
  struct Rows {
    Site<int32_t> at;
    int32_t z, z_tap, y, first;

    TORCH_OPS_DEVICE int32_t operator[](int r) const { return y + first + r; }
  };

  TORCH_OPS_DEVICE static bool may_be_outside(int r) {
    return !Window::kIsFixed || r < kReaders - 1 || kRows - r <= greatest(kReaders - 1, 1);
  }

  TORCH_OPS_DEVICE static bool is_tap(int32_t x_tap) {
    return !Window::kIsFixed || is_within(x_tap, Window::kKernel);
  }

  TORCH_OPS_DEVICE bool is_real(const Rows& rows, int r) const {
    return !may_be_outside(r) || is_within(rows[r], shape.height.output.divisor);
  }

  TORCH_OPS_DEVICE auto read(const Rows& rows, int r, int32_t x, int step) const {
    const int32_t row = may_be_outside(r) ? nearest(rows[r], shape.height.output.divisor) : rows[r];
    const Site<int32_t> top{rows.at.plane, rows.z, 0, x, rows.at.channel};
    const int32_t corner = shape.output_element(top);
    return shares.from(corner + (row * shape.width.output.divisor + step) * order.pixel_size())
        .read(slots);
  }

  // Calls visit(cell, tap) for the strip's cells that row r reads.
  template <class Visit>
  TORCH_OPS_DEVICE void for_each_cell(const Rows& rows, int r, const Visit& visit) const {
#pragma unroll
    for (int c = 0; c < kCells; ++c) {
      const int32_t y_tap = c - (rows.first + r) * Window::kStride;
      if (is_within(y_tap, Window::kernel(shape.height))) visit(c, y_tap);
    }
  }

  // Calls visit(column, tap, windows) for at least the columns of windows that read the strip, with
  // what each of the rows has to give.
  template <class Visit>
  TORCH_OPS_DEVICE void for_each_column(const Rows& rows, const Visit& visit) const {
    using Column = typename Shares::template Windows<N>[kRows];
    const auto read_column = [&](Column& windows, int32_t x, int step) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) windows[r] = read(rows, r, x, step);
    };
    if constexpr (Window::kIsFixed) {
      const int32_t padded = rows.at.x + shape.width.pad_before;
      const auto last = static_cast<int32_t>(static_cast<uint32_t>(padded) / Window::kStride);
      const int32_t window =
          nearest(last - kReaders + 1, shape.width.output.divisor - kReaders + 1);
      Column columns[kReaders];
#pragma unroll
      for (int step = 0; step < kReaders; ++step) read_column(columns[step], window, step);
#pragma unroll
      for (int step = 0; step < kReaders; ++step)
        visit(window + step, padded - (window + step) * Window::kStride, columns[step]);
    } else {
      shape.width.for_each_plain_reader(rows.at.x, [&](int32_t window, int32_t tap) {
        Column column;
        read_column(column, window, 0);
        visit(window, tap, column);
      });
    }
  }

  TORCH_OPS_DEVICE void collect(Sums (&sums)[kCells], const Rows& rows) const {
    if constexpr (Shares::kEven) {
      collect_even(sums, rows);
    } else if constexpr (Window::kIsFixed) {
      collect_winners<1>(&sums, rows);
    } else {
      Sums parts[kCells] = {};  // keep the chain of additions short
      collect_winners<1>(&parts, rows);
#pragma unroll
      for (int c = 0; c < kCells; ++c) sums[c] += parts[c];
    }
  }

  // Even shares are separable: a row of windows is summed first, and then spread.
  TORCH_OPS_DEVICE void collect_even(Sums (&sums)[kCells], const Rows& rows) const {
    Sums totals[kRows] = {};
    for_each_column(rows, [&](int32_t x, int32_t x_tap, const auto& windows) {
      const float weight = reciprocal(shape.template divisor<float>(
          shape.depth.counted_taps(rows.z) * shape.width.counted_taps(x)));
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (is_tap(x_tap)) windows[r].add_to(totals[r], 0, weight);
      }
    });
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const auto counted = static_cast<float>(shape.height.counted_taps(rows[r]));
      const float weight = shape.float_override != 0 ? 1 : reciprocal(counted);
      for_each_cell(rows, r, [&](int c, int32_t) {
#pragma unroll
        for (int slot = 0; slot < N; ++slot) {
          if (is_real(rows, r)) sums[c][slot] = fmaf(totals[r][slot], weight, sums[c][slot]);
        }
      });
    }
  }

  // For the strip in kPlanes planes, which the rows read from their z_tap on.
  template <int kPlanes>
  TORCH_OPS_DEVICE void collect_winners(Sums (*sums)[kCells], const Rows& rows) const {
    for_each_column(rows, [&](int32_t, int32_t x_tap, const auto& windows) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const int32_t corner = is_tap(x_tap) && is_real(rows, r)
                                   ? offset_in<Window>(shape, rows.z_tap, 0, x_tap)
                                   : kNoOffset;
#pragma unroll
        for (int plane = 0; plane < kPlanes; ++plane) {
          for_each_cell(rows, r, [&](int c, int32_t y_tap) {
            windows[r].add_to(sums[plane][c], corner + offset_in<Window>(shape, plane, y_tap, 0),
                              1);
          });
        }
      }
    });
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
