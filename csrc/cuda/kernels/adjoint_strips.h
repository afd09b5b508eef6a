// Pooling's adjoints by strips: a thread owns kCells rows of one input column, and reads each
// window over them once. Strips are counted from the top of the padding, so each starts where a
// window does.
#pragma once

#include "cuda/kernels/launch.h"
#include "cuda/kernels/shares.h"
#include "cuda/kernels/strips.h"

namespace torch_ops::cuda {

template <class Shares, class Slots, class Window, int kCells>
struct AdjointStrips {
  using T = typename Shares::Cell;
  static constexpr int N = Slots::kCount;
  using Sums = Pack<float, N>;
  static_assert(kCells % Window::kStride == 0);

  static constexpr int kResidentBlocks = Slots::kLanes > 1 ? 2 : 4;

  // The rows of windows that start in a strip, and those that are in flight together.
  static constexpr int kStarts = kCells / Window::kStride;
  static constexpr int kReaders = ceil_div(Window::kKernel, Window::kStride);
  static constexpr int kRows = Window::kIsFixed ? kStarts + kReaders - 1 : (N > 4 ? 2 : 4);

  PoolShape<int32_t> shape;
  StripOrder<Slots::kLanes> order;
  int32_t last_start;  // the first row of windows in the last strip
  Slots slots;
  Shares shares;
  T* grad_input;

  TORCH_OPS_INLINE void operator()(int32_t item) const {
    Site<int32_t> at = order.site(item);
    const int32_t y = lesser(at.y * kStarts, last_start);
    const int32_t above = (Window::kernel(shape.height) - 1) / Window::kStride;

    Sums sums[kCells] = {};
    shape.depth.for_each_reader<kUndilated>(at.z, [&](int32_t z, int32_t z_tap) {
      if constexpr (Window::kIsFixed) return collect(sums, at, z, z_tap, y, -above);
      const int32_t end = lesser(shape.height.output.divisor - y, kStarts);
#pragma unroll 1
      for (int32_t first = -lesser(above, y); first < end; first += kRows) {
        collect(sums, at, z, z_tap, y, first);
      }
    });

    const int32_t top = shape.height.start(y);
    const int32_t first = shape.input_element({at.plane, at.z, top, at.x, at.lane});
#pragma unroll
    for (int c = 0; c < kCells; ++c) {
      const bool may_be_outside = c < Window::kMargin || kCells - c < Window::kStride;
      if (may_be_outside && !shape.height.contains(top + c)) continue;
      slots.input.store(grad_input + (first + c * shape.width.input.divisor * order.pixel_size()),
                        convert<T>(sums[c]));
    }
  }

 private:
  // Calls visit(window, step, tap) for at least the columns of windows that read column x. A column
  // is window + step, where only the step changes if it can be a constant.
  template <class Visit>
  TORCH_OPS_INLINE void for_each_column(int32_t x, const Visit& visit) const {
    if constexpr (Window::kIsFixed) {
      const int32_t padded = x + shape.width.pad_before;
      const auto last = static_cast<int32_t>(static_cast<uint32_t>(padded) / Window::kStride);
      const int32_t window =
          nearest(last - kReaders + 1, shape.width.output.divisor - kReaders + 1);
#pragma unroll
      for (int step = 0; step < kReaders; ++step)
        visit(window, step, padded - (window + step) * Window::kStride);
    } else {
      shape.width.for_each_reader<kUndilated>(
          x, [&](int32_t window, int32_t tap) { visit(window, 0, tap); });
    }
  }

  // From kRows rows of windows, starting `first` below row y.
  TORCH_OPS_INLINE void collect(Sums (&sums)[kCells], const Site<int32_t>& at, int32_t z,
                                int32_t z_tap, int32_t y, int32_t first) const {
    const auto may_be_outside = [](int r) {
      return !Window::kIsFixed || r < kReaders - 1 || kRows - r <= greatest(kReaders - 1, 1);
    };
    const auto is_real = [&](int r) {
      return !may_be_outside(r) || is_within(y + first + r, shape.height.output.divisor);
    };
    const auto read = [&](int r, int32_t x, int step) {
      const int32_t row =
          may_be_outside(r) ? nearest(y + first + r, shape.height.output.divisor) : y + first + r;
      const int32_t corner = shape.output_element({at.plane, z, 0, x, at.lane});
      return shares.from(corner + (row * shape.width.output.divisor + step) * order.pixel_size())
          .read(slots);
    };
    const auto is_tap = [&](int32_t x_tap) {
      return !Window::kIsFixed || is_within(x_tap, Window::kKernel);
    };
    const auto for_each_cell = [&](int r, const auto& visit) {
#pragma unroll
      for (int c = 0; c < kCells; ++c) {
        const int32_t y_tap = c - (first + r) * Window::kStride;
        if (is_within(y_tap, Window::kernel(shape.height))) visit(sums[c], y_tap);
      }
    };

    if constexpr (Shares::kEven) {
      // Even shares are separable: a row of windows is summed first, and then spread.
      Sums rows[kRows] = {};
      for_each_column(at.x, [&](int32_t x, int step, int32_t x_tap) {
        const float weight = reciprocal(
            shape.template divisor<float>(shape.depth.counted_taps<kUndilated>(z) *
                                          shape.width.counted_taps<kUndilated>(x + step)));
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          const auto windows = read(r, x, step);
          if (is_tap(x_tap)) windows.add_to(rows[r], 0, weight);
        }
      });
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const auto counted =
            static_cast<float>(shape.height.counted_taps<kUndilated>(y + first + r));
        const float weight = shape.float_override != 0 ? 1 : reciprocal(counted);
        for_each_cell(r, [&](Sums& sum, int32_t) {
#pragma unroll
          for (int slot = 0; slot < N; ++slot) {
            if (is_real(r)) sum[slot] = fmaf(rows[r][slot], weight, sum[slot]);
          }
        });
      }
    } else {
      for_each_column(at.x, [&](int32_t x, int step, int32_t x_tap) {
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          const auto windows = read(r, x, step);
          const int32_t corner = is_tap(x_tap) && is_real(r)
                                     ? offset_in<Window>(shape, z_tap, 0, x_tap)
                                     : kByteOffsetCells;
          for_each_cell(r, [&](Sums& sum, int32_t y_tap) {
            windows.add_to(sum, corner + offset_in<Window>(shape, 0, y_tap, 0), 1);
          });
        }
      });
    }
  }
};

template <class Slots, class Window, int kCells, class Shares>
void adjoint_strips(const PoolGeometry& geometry, Strip<Window, kCells>, const Shares& shares,
                    typename Shares::Cell* grad_input) {
  const auto& [depth, height, width] = geometry.axes;
  const AdjointStrips<Shares, Slots, Window, kCells> body{
      PoolShape<int32_t>(geometry),
      {depth.input, ceil_div(height.pad_before + height.input, kCells), width.input,
       geometry.lanes},
      static_cast<int32_t>(ceil_div(height.pad_before + height.input, Window::kStride) -
                           kCells / Window::kStride),
      Slots(geometry),
      shares,
      grad_input};
  launch(body.slots.planes * body.order.items_per_plane(), body);
}

}  // namespace torch_ops::cuda
