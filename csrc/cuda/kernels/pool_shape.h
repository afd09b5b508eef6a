// PoolGeometry as the device wants it: in the call's index type, with its divisions prepared.
#pragma once

#include <algorithm>

#include "core/pool_geometry.h"
#include "cuda/kernels/divider.h"
#include "cuda/kernels/pack.h"

namespace torch_ops::cuda {

inline int64_t input_elements(const PoolGeometry& geometry) {
  return geometry.planes * geometry.input_pixels() * geometry.lanes;
}

inline int64_t output_elements(const PoolGeometry& geometry) {
  return geometry.planes * geometry.output_pixels() * geometry.lanes;
}

// A bound on what the kernels hold in an Index: a position in either array, the sum of an axis's
// fields, or the sum of a window of 8-bit codes.
inline int64_t largest_index(const PoolGeometry& geometry) {
  if (geometry.window_cells() > kLongSumCells) return INT64_MAX;
  const auto capped = [](int64_t value) { return least(value, INT32_MAX); };
  int64_t largest = std::max(input_elements(geometry), output_elements(geometry));
  for (const PoolAxis& axis : geometry.axes) {
    largest = greatest(largest, capped(axis.input) + capped(axis.extent()) + capped(axis.stride) +
                                    capped(axis.dilation) + capped(axis.pad_before) +
                                    capped(axis.pad_after));
  }
  return largest;
}

template <class Index>
struct Axis {
  struct Taps {
    Index begin, end;
  };

  Divider<Index> input, output, kernel, stride, dilation;
  Index pad_before, pad_after;

  explicit Axis(const PoolAxis& axis)
      : input(axis.input),
        output(axis.output),
        kernel(axis.kernel),
        stride(axis.stride),
        dilation(axis.dilation),
        pad_before(static_cast<Index>(axis.pad_before)),
        pad_after(static_cast<Index>(axis.pad_after)) {}

  TORCH_OPS_INLINE Index position(Index window, Index tap) const {
    return window * stride.divisor - pad_before + tap * dilation.divisor;
  }

  TORCH_OPS_INLINE bool contains(Index position) const {
    return position >= 0 && position < input.divisor;
  }

  TORCH_OPS_INLINE Taps real_taps(Index window) const {
    return {position(window, 0) < 0 ? taps_below(window, 0) : 0, taps_below(window, input.divisor)};
  }

  TORCH_OPS_INLINE Index counted_taps(Index window, bool count_padding) const {
    if (count_padding) return taps_below(window, input.divisor + pad_after);
    const Taps taps = real_taps(window);
    return taps.end - taps.begin;
  }

  // Calls visit(window, tap) for each solution of position(window, tap) == cell. Trying each value
  // of the unknown with the longer step keeps both a global and a widely dilated window cheap.
  template <class Visit>
  TORCH_OPS_INLINE void for_each_reader(Index cell, const Visit& visit) const {
    const bool by_window = stride.divisor >= dilation.divisor;
    const Divider<Index> long_step = by_window ? stride : dilation;
    const Divider<Index> short_step = by_window ? dilation : stride;
    const Index long_count = by_window ? output.divisor : kernel.divisor;
    const Index short_count = by_window ? kernel.divisor : output.divisor;

    const Index distance = cell + pad_before;
    const Index excess = distance - (short_count - 1) * short_step.divisor;
    const Index reached = long_step.quotient(distance) + 1;
    const Index end = reached < long_count ? reached : long_count;
#pragma unroll 1
    for (Index longs = excess > 0 ? long_step.quotient(excess - 1) + 1 : 0; longs < end; ++longs) {
      Index shorts = distance - longs * long_step.divisor;
      if (peel(shorts, short_step) != 0) continue;
      visit(by_window ? longs : shorts, by_window ? shorts : longs);
    }
  }

 private:
  // The window starts below `limit`.
  TORCH_OPS_INLINE Index taps_below(Index window, Index limit) const {
    if (position(window, kernel.divisor - 1) < limit) return kernel.divisor;
    return dilation.quotient(limit - position(window, 0) - 1) + 1;
  }
};

// The coordinates of an element of the input or of the output.
template <class Index>
struct Site {
  Index plane, z, y, x, lane;
};

template <class Index>
struct PoolShape {
  Axis<Index> depth, height, width;
  Divider<Index> lanes;
  int64_t divisor_override;
  bool count_padding;

  explicit PoolShape(const PoolGeometry& geometry)
      : depth(geometry.axes[0]),
        height(geometry.axes[1]),
        width(geometry.axes[2]),
        lanes(geometry.lanes),
        divisor_override(geometry.divisor_override),
        count_padding(geometry.count_padding) {}

  TORCH_OPS_INLINE Site<Index> input_site(Index element) const {
    return site(element, depth.input, height.input, width.input);
  }
  TORCH_OPS_INLINE Site<Index> output_site(Index element) const {
    return site(element, depth.output, height.output, width.output);
  }

  TORCH_OPS_INLINE Index input_element(const Site<Index>& at) const {
    return element(at, depth.input, height.input, width.input);
  }
  TORCH_OPS_INLINE Index output_element(const Site<Index>& at) const {
    return element(at, depth.output, height.output, width.output);
  }

  TORCH_OPS_INLINE int32_t offset(Index z_tap, Index y_tap, Index x_tap) const {
    const Index row = z_tap * height.kernel.divisor + y_tap;
    return static_cast<int32_t>(row * width.kernel.divisor + x_tap);
  }

  template <class Real>
  TORCH_OPS_INLINE Real divisor(Index z, Index y, Index x) const {
    if (divisor_override != 0) return static_cast<Real>(divisor_override);
    return static_cast<Real>(depth.counted_taps(z, count_padding) *
                             height.counted_taps(y, count_padding) *
                             width.counted_taps(x, count_padding));
  }

 private:
  using Size = const Divider<Index>&;

  TORCH_OPS_INLINE Site<Index> site(Index rest, Size deep, Size high, Size wide) const {
    const Index lane = peel(rest, lanes);
    const Index x = peel(rest, wide);
    const Index y = peel(rest, high);
    const Index z = peel(rest, deep);
    return {rest, z, y, x, lane};
  }

  TORCH_OPS_INLINE Index element(const Site<Index>& at, Size deep, Size high, Size wide) const {
    const Index row = (at.plane * deep.divisor + at.z) * high.divisor + at.y;
    return (row * wide.divisor + at.x) * lanes.divisor + at.lane;
  }
};

// Max pool's offsets. Their width is the same for every thread, so a branch on it costs less than
// twice the kernels would.
template <class Void>
struct Offsets {
  Void* data;
  bool are_bytes;

  Offsets(const PoolGeometry& geometry, Void* data)
      : data(data), are_bytes(geometry.window_cells() <= kByteOffsetCells) {}

  template <int N, class Index>
  TORCH_OPS_INLINE Pack<int32_t, N> read(Index first) const {
    if (are_bytes) return convert<int32_t>(load<N>(static_cast<const uint8_t*>(data) + first));
    return load<N>(static_cast<const int32_t*>(data) + first);
  }

  template <int N, class Index>
  TORCH_OPS_INLINE void write(Index first, const Pack<int32_t, N>& offsets) const {
    if (are_bytes) return store(static_cast<uint8_t*>(data) + first, convert<uint8_t>(offsets));
    store(static_cast<int32_t*>(data) + first, offsets);
  }
};

}  // namespace torch_ops::cuda
