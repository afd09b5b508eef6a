// PoolGeometry as the device wants it: in the call's index type, with its divisions prepared.
#pragma once

#include "core/pool_geometry.h"
#include "cuda/simd/divider.h"
#include "cuda/simd/pack.h"

namespace torch_ops::cuda {

// Whether the windows lie end to end, each over a run of pixels. Global pooling's do.
inline bool windows_are_runs(const PoolGeometry& geometry) {
  if (!geometry.cuts_evenly()) return false;
  bool spans_inner_axes = true;
  for (int a = kPoolAxes - 1; a >= 0; --a) {
    if (geometry.axes[a].kernel > 1 && !spans_inner_axes) return false;
    spans_inner_axes &= geometry.axes[a].output == 1;
  }
  return true;
}

// A *plain* axis is neither dilated nor adaptive. Strips and tiles take no other.
template <class Index>
struct Axis {
  struct Taps {
    Index begin, end;
  };

  struct Window {
    Index start;
    Taps real;      // never empty
    Index counted;  // in an average's divisor
    Index limit;    // a tap is real if its position is from 0 to below this
  };

  Divider<Index> input, output, kernel, stride, dilation;
  Index pad_before;
  Index counted_begin, counted_end;  // the positions that an average's divisor counts
  Index window_step, tap_step;       // from one window that reads a cell to the next
  bool is_adaptive;

  Axis(const PoolAxis& axis, bool count_padding, bool is_adaptive)
      : input(axis.input),
        output(axis.output),
        kernel(axis.kernel),
        stride(axis.stride),
        dilation(axis.dilation),
        pad_before(static_cast<Index>(axis.pad_before)),
        counted_begin(count_padding ? -pad_before : 0),
        counted_end(static_cast<Index>(axis.input + (count_padding ? axis.pad_after : 0))),
        window_step(static_cast<Index>(AxisReaders(axis).window_step)),
        tap_step(static_cast<Index>(AxisReaders(axis).tap_step)),
        is_adaptive(is_adaptive) {}

  TORCH_OPS_DEVICE bool contains(Index position) const {
    return is_within(position, input.divisor);
  }

  // These four are for a plain axis.
  TORCH_OPS_DEVICE Index start(Index window) const { return window * stride.divisor - pad_before; }

  TORCH_OPS_DEVICE Taps real_taps(Index window) const {
    return taps_between</*kMayDilate=*/false>(window, 0, input.divisor);
  }

  TORCH_OPS_DEVICE Index counted_taps(Index window) const {
    const Taps taps = taps_between</*kMayDilate=*/false>(window, counted_begin, counted_end);
    return taps.end - taps.begin;
  }

  template <class Visit>
  TORCH_OPS_DEVICE void for_each_plain_reader(Index cell, const Visit& visit) const {
    Index window = lesser(stride.quotient(cell + pad_before), output.divisor - 1);
#pragma unroll 1
    for (Index tap = cell - start(window); window >= 0 && tap < kernel.divisor;
         --window, tap += stride.divisor) {
      visit(window, tap);
    }
  }

  // Also right for ordinary windows that cut the axis evenly.
  TORCH_OPS_DEVICE Window adaptive_window(Index window) const {
    const Index first = output.quotient(window * input.divisor);
    const Index cells = output.quotient((window + 1) * input.divisor - 1) + 1 - first;
    return {first, {0, cells}, cells, first + cells};
  }

  TORCH_OPS_DEVICE Window locate(Index window) const {
    if (is_adaptive) return adaptive_window(window);
    const Taps counted = taps_between</*kMayDilate=*/true>(window, counted_begin, counted_end);
    return {start(window), taps_between</*kMayDilate=*/true>(window, 0, input.divisor),
            counted.end - counted.begin, input.divisor};
  }

  TORCH_OPS_DEVICE Index position(const Window& window, Index tap) const {
    return window.start + tap * dilation.divisor;
  }

  // Calls visit(window, tap, counted taps) for each tap of a window that reads `cell`.
  template <class Visit>
  TORCH_OPS_DEVICE void for_each_reader(Index cell, const Visit& visit) const {
    const Index distance = cell + pad_before;
    Index window = lesser(stride.quotient(distance), output.divisor - 1);
    Index tap = distance - window * stride.divisor;
    Index earliest = 0;
    if (is_adaptive) {
      earliest = input.quotient(cell * output.divisor);
      window = input.quotient((cell + 1) * output.divisor - 1);
      tap = 0;
    } else if (dilation.divisor > 1) {
      // The taps repeat modulo the stride, so the search for the first ends within one step.
      tap = dilation.quotient(tap + dilation.divisor - 1);
      for (const Index end = lesser(tap + tap_step, kernel.divisor);; ++tap) {
        if (tap >= end || tap * dilation.divisor > distance) return;
        window = distance - tap * dilation.divisor;
        if (peel(window, stride) == 0) break;
      }
    }
#pragma unroll 1
    for (; window >= earliest && tap < kernel.divisor; window -= window_step) {
      const Window reader = locate(window);
      visit(window, is_adaptive ? cell - reader.start : tap, reader.counted);
      if (!is_adaptive) tap += tap_step;
    }
  }

 private:
  // The window starts below `end`.
  template <bool kMayDilate>
  TORCH_OPS_DEVICE Taps taps_between(Index window, Index begin, Index end) const {
    Taps taps{greater(begin - start(window), 0), end - start(window)};
    if (kMayDilate && dilation.divisor > 1) {
      const Index spare = dilation.divisor - 1;
      taps = {dilation.quotient(taps.begin + spare), dilation.quotient(taps.end + spare)};
    }
    return {taps.begin, lesser(taps.end, kernel.divisor)};
  }
};

// For taps that are not empty.
template <int kUnroll = 1, class Taps, class Visit>
TORCH_OPS_DEVICE void for_each_in(Taps taps, const Visit& visit) {
  auto tap = taps.begin;
#pragma unroll kUnroll
  do {
    visit(tap);
  } while (++tap < taps.end);
}

// The coordinates of an element of the input or of the output.
template <class Index>
struct Site {
  Index plane, z, y, x, channel;
};

// A window on all three axes.
template <class Index>
struct WindowBox {
  typename Axis<Index>::Window z, y, x;

  TORCH_OPS_DEVICE Index counted() const { return z.counted * y.counted * x.counted; }
};

template <class Index>
struct PoolShape {
  Axis<Index> depth, height, width;
  Divider<Index> channels;
  double divisor_override;  // 0: none
  float float_override;     // the same, since most GPUs are slow to convert it

  explicit PoolShape(const PoolGeometry& geometry)
      : depth(geometry.axes[0], geometry.count_padding, geometry.is_adaptive),
        height(geometry.axes[1], geometry.count_padding, geometry.is_adaptive),
        width(geometry.axes[2], geometry.count_padding, geometry.is_adaptive),
        channels(geometry.channels),
        divisor_override(static_cast<double>(geometry.divisor_override)),
        float_override(static_cast<float>(geometry.divisor_override)) {}

  TORCH_OPS_DEVICE Site<Index> input_site(Index element) const {
    return site(element, depth.input, height.input, width.input);
  }
  TORCH_OPS_DEVICE Site<Index> output_site(Index element) const {
    return site(element, depth.output, height.output, width.output);
  }

  // The first window in a row of the output.
  TORCH_OPS_DEVICE Site<Index> band_site(Index row) const {
    const Index y = peel(row, height.output);
    const Index z = peel(row, depth.output);
    return {row, z, y, 0, 0};
  }

  TORCH_OPS_DEVICE Index input_element(const Site<Index>& at) const {
    return element(at, depth.input, height.input, width.input);
  }
  TORCH_OPS_DEVICE Index output_element(const Site<Index>& at) const {
    return element(at, depth.output, height.output, width.output);
  }

  TORCH_OPS_DEVICE int32_t offset(Index z_tap, Index y_tap, Index x_tap) const {
    const Index row = z_tap * height.kernel.divisor + y_tap;
    return static_cast<int32_t>(row * width.kernel.divisor + x_tap);
  }

  // An average's divisor, for a window that counts this many cells.
  template <class Real>
  TORCH_OPS_DEVICE Real divisor(Index counted) const {
    const Real given = sizeof(Real) == 4 ? float_override : static_cast<Real>(divisor_override);
    return given != 0 ? given : static_cast<Real>(counted);
  }

  TORCH_OPS_DEVICE WindowBox<Index> box(const Site<Index>& window) const {
    return {depth.locate(window.z), height.locate(window.y), width.locate(window.x)};
  }

  TORCH_OPS_DEVICE WindowBox<Index> adaptive_box(const Site<Index>& window) const {
    return {depth.adaptive_window(window.z), height.adaptive_window(window.y),
            width.adaptive_window(window.x)};
  }

  TORCH_OPS_DEVICE int32_t first_real_offset(const WindowBox<Index>& box) const {
    return offset(box.z.real.begin, box.y.real.begin, box.x.real.begin);
  }

  // Moves `at` to the cell at an offset in the box. False if there is no such cell.
  TORCH_OPS_DEVICE bool move_to_cell(Site<Index>& at, const WindowBox<Index>& box,
                                     Index offset) const {
    at.x = width.position(box.x, peel(offset, width.kernel));
    at.y = height.position(box.y, peel(offset, height.kernel));
    at.z = depth.position(box.z, peel(offset, depth.kernel));
    return offset == 0 && is_within(at.z, box.z.limit) && is_within(at.y, box.y.limit) &&
           is_within(at.x, box.x.limit);
  }

 private:
  using Size = const Divider<Index>&;

  TORCH_OPS_DEVICE Site<Index> site(Index rest, Size deep, Size high, Size wide) const {
    const Index channel = peel(rest, channels);
    const Index x = peel(rest, wide);
    const Index y = peel(rest, high);
    const Index z = peel(rest, deep);
    return {rest, z, y, x, channel};
  }

  TORCH_OPS_DEVICE Index element(const Site<Index>& at, Size deep, Size high, Size wide) const {
    const Index row = (at.plane * deep.divisor + at.z) * high.divisor + at.y;
    return (row * wide.divisor + at.x) * channels.divisor + at.channel;
  }
};

}  // namespace torch_ops::cuda
