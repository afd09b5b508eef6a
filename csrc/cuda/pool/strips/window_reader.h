// For an adjoint by strips: which windows lie over a strip of the input, and how to load what they
// have to give. Strips are counted from the top of the padding, so each starts where a window does.
#pragma once

#include "cuda/pool/shares.h"
#include "cuda/pool/strips/strips.h"

namespace torch_ops::cuda {

// Consecutive rows of windows over one strip, which are loaded together.
struct WindowRows {
  Site<int32_t> at;  // the strip
  int32_t z;         // the windows' position in depth
  int32_t z_tap;     // their tap that reads the strip
  int32_t y;         // the first row of windows that starts in the strip
  int32_t first;     // the first of these rows, counted from y: negative if it starts above

  TORCH_OPS_DEVICE int32_t operator[](int r) const { return y + first + r; }
};

template <class Shares, class Slots, class WindowKind, int kStripCells>
struct WindowReader {
  using Window = WindowKind;
  static constexpr int kCells = kStripCells;
  static constexpr int N = Slots::kCount;
  using Sums = Pack<float, N>;  // of one cell
  static_assert(kCells % Window::kStride == 0);

  // The rows of windows that start in a strip.
  static constexpr int kStarts = kCells / Window::kStride;
  // The most fixed windows that read one cell, along the height or the width.
  static constexpr int kReaders = ceil_div(Window::kKernel, Window::kStride);
  // The rows in a WindowRows. For a fixed window, they are all that lie over the strip.
  static constexpr int kRows = Window::kIsFixed ? kStarts + kReaders - 1 : (N > 4 ? 2 : 4);

  PoolShape<int32_t> shape;
  StripOrder<Slots::kChannels> order;
  int32_t last_start;  // the first row of windows that starts in the last strip
  Slots slots;
  Shares shares;

  WindowReader(const PoolGeometry& geometry, int64_t depth, const Shares& shares)
      : shape(geometry),
        order(depth, ceil_div(padded_rows(geometry), kCells), geometry.axes[2].input,
              geometry.channels),
        last_start(
            static_cast<int32_t>(ceil_div(padded_rows(geometry), Window::kStride) - kStarts)),
        slots(geometry),
        shares(shares) {}

  // The first row of windows that starts in a strip. Only a fixed window's last strip moves up: a
  // sliding strip's order of additions depends on where it starts, so two that overlapped could
  // write different sums to one cell.
  TORCH_OPS_DEVICE int32_t first_row(const Site<int32_t>& at) const {
    return Window::kIsFixed ? lesser(at.y * kStarts, last_start) : at.y * kStarts;
  }

  // Calls visit(x, x_tap, windows) for each column of windows that reads the strip. windows[r] is
  // what row r has to give. So that no load is behind a branch, it may also visit columns that fail
  // is_tap() and rows that fail is_real(), which the caller must ignore.
  template <class Visit>
  TORCH_OPS_DEVICE void for_each_column(const WindowRows& rows, const Visit& visit) const {
    if constexpr (Window::kIsFixed) {
      for_each_fixed_column(rows, visit);
    } else {
      shape.width.for_each_plain_reader(rows.at.x, [&](int32_t x, int32_t x_tap) {
        Column column;
        read_column(column, rows, x, 0);
        visit(x, x_tap, column);
      });
    }
  }

  // Calls visit(cell, y_tap) for the strip's cells that row r reads.
  template <class Visit>
  TORCH_OPS_DEVICE void for_each_cell(const WindowRows& rows, int r, const Visit& visit) const {
#pragma unroll
    for (int c = 0; c < kCells; ++c) {
      const int32_t y_tap = c - (rows.first + r) * Window::kStride;
      if (is_within(y_tap, Window::kernel(shape.height))) visit(c, y_tap);
    }
  }

  // Whether a column that is visited with this tap does read the strip.
  TORCH_OPS_DEVICE static bool is_tap(int32_t x_tap) {
    return !Window::kIsFixed || is_within(x_tap, Window::kKernel);
  }

  // Whether row r is in the output.
  TORCH_OPS_DEVICE bool is_real(const WindowRows& rows, int r) const {
    return !may_be_outside(r) || is_within(rows[r], shape.height.output.divisor);
  }

 private:
  using Column = typename Shares::template Windows<N>[kRows];

  static int64_t padded_rows(const PoolGeometry& geometry) {
    return geometry.axes[1].pad_before + geometry.axes[1].input;
  }

  // Known at compile time, so a fixed window's middle rows need no test.
  TORCH_OPS_DEVICE static bool may_be_outside(int r) {
    return !Window::kIsFixed || r < kReaders - 1 || kRows - r <= greatest(kReaders - 1, 1);
  }

  // Always kReaders columns, which move inwards at a border. All are loaded before any is visited,
  // so that the loads are in flight together.
  template <class Visit>
  TORCH_OPS_DEVICE void for_each_fixed_column(const WindowRows& rows, const Visit& visit) const {
    const int32_t padded = rows.at.x + shape.width.pad_before;
    const auto last = static_cast<int32_t>(static_cast<uint32_t>(padded) / Window::kStride);
    const int32_t x = nearest(last - kReaders + 1, shape.width.output.divisor - kReaders + 1);
    Column columns[kReaders];
#pragma unroll
    for (int step = 0; step < kReaders; ++step) read_column(columns[step], rows, x, step);
#pragma unroll
    for (int step = 0; step < kReaders; ++step)
      visit(x + step, padded - (x + step) * Window::kStride, columns[step]);
  }

  // Column x + step. The step is a constant, so neighbouring columns share their addressing.
  TORCH_OPS_DEVICE void read_column(Column& windows, const WindowRows& rows, int32_t x,
                                    int step) const {
#pragma unroll
    for (int r = 0; r < kRows; ++r) windows[r] = read(rows, r, x, step);
  }

  TORCH_OPS_DEVICE auto read(const WindowRows& rows, int r, int32_t x, int step) const {
    const int32_t row = may_be_outside(r) ? nearest(rows[r], shape.height.output.divisor) : rows[r];
    const Site<int32_t> top{rows.at.plane, rows.z, 0, x, rows.at.channel};
    const int32_t corner = shape.output_element(top);
    return shares.from(corner + (row * shape.width.output.divisor + step) * order.pixel_size())
        .read(slots);
  }
};

}  // namespace torch_ops::cuda
