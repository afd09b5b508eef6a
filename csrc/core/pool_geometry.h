#pragma once

#include <numeric>

#include "core/common.h"

namespace torch_ops {

// Window `o` reads position `start(o) + j * dilation` for each tap j in [0, kernel).
// Every window holds a real cell, and no sum of two fields overflows. The default is the identity.
// In an adaptive geometry only the sizes say where the windows are: see AdaptiveWindows.
struct PoolAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  TORCH_OPS_INLINE int64_t extent() const { return (kernel - 1) * dilation + 1; }
  TORCH_OPS_INLINE int64_t start(int64_t o) const { return o * stride - pad_before; }
  TORCH_OPS_INLINE bool is_identity() const { return kernel == 1 && input == output; }

  // The taps of window `o` that land inside the input.
  TORCH_OPS_INLINE Range real_taps(int64_t o) const {
    const int64_t first = start(o);
    return {first >= 0 ? 0 : ceil_div(-first, dilation), taps_below(first, input)};
  }

  // How many taps of window `o` an average divides by.
  TORCH_OPS_INLINE int64_t counted_taps(int64_t o, bool count_padding) const {
    return count_padding ? taps_below(start(o), input + pad_after) : real_taps(o).size();
  }

  // The windows that no border cuts.
  TORCH_OPS_INLINE Range uncut_windows() const {
    return Range{ceil_div(pad_before, stride), floor_div(input + pad_before - extent(), stride) + 1}
        .clipped(output);
  }

  // The windows whose span meets `positions`. With dilation, their taps may still step over it.
  TORCH_OPS_INLINE Range windows_over(Range positions) const {
    return Range{ceil_div(positions.begin + pad_before - extent() + 1, stride),
                 floor_div(positions.end - 1 + pad_before, stride) + 1}
        .clipped(output);
  }

 private:
  TORCH_OPS_INLINE int64_t taps_below(int64_t first, int64_t limit) const {
    return first + extent() <= limit ? kernel : ceil_div(limit - first, dilation);
  }
};

// The windows that read one position of an axis. They are evenly spaced, and so are their taps.
class AxisReaders {
 public:
  struct Readers {
    int64_t window;  // the first
    int64_t tap;     // of that window
    int64_t count;
  };

  explicit TORCH_OPS_INLINE AxisReaders(const PoolAxis& axis) : axis_(axis) {
    int64_t divisor = axis.stride;
    for (int64_t other = axis.dilation; other != 0;) {
      const int64_t rest = divisor % other;
      divisor = other;
      other = rest;
    }
    window_step = axis.dilation / divisor;
    tap_step = axis.stride / divisor;
  }

  TORCH_OPS_INLINE Readers of(int64_t position) const {
    const Range windows = axis_.windows_over({position, position + 1});
    if (windows.size() == 0) return {0, 0, 0};
    const int64_t reach = position - axis_.start(windows.begin);
    if (axis_.dilation == 1) return {windows.begin, reach, windows.size()};
    // The taps repeat modulo the stride, so the search ends within one step.
    const int64_t highest = reach / axis_.dilation;
    for (int64_t tap = highest; tap >= 0 && tap > highest - tap_step; --tap) {
      const int64_t rest = reach - tap * axis_.dilation;
      const int64_t window = windows.begin + rest / axis_.stride;
      if (window >= windows.end) break;
      if (rest % axis_.stride == 0)
        return {window, tap, ceil_div(windows.end - window, window_step)};
    }
    return {0, 0, 0};
  }

  int64_t window_step;  // to the next reader,
  int64_t tap_step;     // whose tap is this much lower

 private:
  PoolAxis axis_;
};

// Cuts `cells` into `count` windows that are as even as can be. Their product does not overflow.
struct AdaptiveWindows {
  int64_t cells;
  int64_t count;

  // The cells of these windows.
  TORCH_OPS_INLINE Range cells_of(Range windows) const {
    return {windows.begin * cells / count, ceil_div(windows.end * cells, count)};
  }

  int64_t longest() const { return 1 + ceil_div(cells - std::gcd(cells, count), count); }

  // The windows that read a cell follow the same rule, with the sizes swapped.
  TORCH_OPS_INLINE AdaptiveWindows transposed() const { return {count, cells}; }
};

// An axis of an adaptive geometry, whose kernel is its longest window. If the sizes divide, it is
// also right as an ordinary one.
inline PoolAxis adaptive_axis(int64_t input, int64_t output) {
  return {.input = input,
          .output = output,
          .kernel = AdaptiveWindows{input, output}.longest(),
          .stride = output == 1 ? 1 : ceil_div(input, output)};
}

inline constexpr int kPoolAxes = 3;

// Pooling of a dense array [planes][depth][height][width][channels]. That is both layouts:
// channels-first has planes = N * C and channels = 1, channels-last has planes = N and
// channels = C. Lower ranks have leading identity axes.
//
// A cell's *offset* is its row-major position in its window, padding included.
struct PoolGeometry {
  int64_t planes = 1;
  PoolAxis axes[kPoolAxes];
  int64_t channels = 1;
  bool count_padding = false;
  int64_t divisor_override = 0;  // 0: none
  bool is_adaptive = false;      // then there is no padding, dilation or override
  bool wide_offsets = false;     // int32, even if bytes would do

  TORCH_OPS_INLINE int64_t input_pixels() const {
    return axes[0].input * axes[1].input * axes[2].input;
  }
  TORCH_OPS_INLINE int64_t output_pixels() const {
    return axes[0].output * axes[1].output * axes[2].output;
  }
  TORCH_OPS_INLINE int64_t input_size() const { return planes * input_pixels() * channels; }
  TORCH_OPS_INLINE int64_t output_size() const { return planes * output_pixels() * channels; }
  TORCH_OPS_INLINE int64_t window_cells() const {
    return axes[0].kernel * axes[1].kernel * axes[2].kernel;
  }

  // Whether the windows abut and cover the input, as adaptive ones of these sizes would.
  bool cuts_evenly() const {
    for (const PoolAxis& axis : axes) {
      const bool abut = (axis.stride == axis.kernel || axis.output == 1) && axis.dilation == 1;
      const bool cover = axis.input % axis.output == 0 && axis.input / axis.output == axis.kernel;
      if (!abut || !cover || axis.pad_before != 0) return false;
    }
    return true;
  }

  // The same, but neighbours may share one cell on each axis, as adaptive windows do unless there
  // are more of them than cells.
  bool cuts_input() const {
    if (!is_adaptive) return cuts_evenly();
    return axes[0].output <= axes[0].input && axes[1].output <= axes[1].input &&
           axes[2].output <= axes[2].input;
  }

  // The windows whose span meets `positions` of an axis.
  TORCH_OPS_INLINE Range windows_over(int axis, Range positions) const {
    if (!is_adaptive) return axes[axis].windows_over(positions);
    return AdaptiveWindows{axes[axis].output, axes[axis].input}.cells_of(positions);
  }

  // A bound on the windows that read one position of an axis.
  int64_t most_readers(int a) const {
    const PoolAxis& axis = axes[a];
    if (is_adaptive) return AdaptiveWindows{axis.output, axis.input}.longest();
    return least(least(axis.kernel, axis.output), ceil_div(axis.extent(), axis.stride));
  }

  TORCH_OPS_INLINE int64_t start(int axis, int64_t o) const {
    return is_adaptive ? o * axes[axis].input / axes[axis].output : axes[axis].start(o);
  }

  TORCH_OPS_INLINE Range real_taps(int axis, int64_t o) const {
    if (!is_adaptive) return axes[axis].real_taps(o);
    return {0, AdaptiveWindows{axes[axis].input, axes[axis].output}.cells_of({o, o + 1}).size()};
  }

  // What one tap along `axis` adds to an offset.
  TORCH_OPS_INLINE int64_t offset_step(int axis) const {
    return (axis < 1 ? axes[1].kernel : 1) * (axis < 2 ? axes[2].kernel : 1);
  }

  // The offset of a window's first real cell is the sum of these over the axes.
  TORCH_OPS_INLINE int64_t first_real_term(int axis, int64_t o) const {
    return axes[axis].real_taps(o).begin * offset_step(axis);
  }

  // An average's divisor is the product of these over the axes.
  TORCH_OPS_INLINE int64_t divisor_factor(int axis, int64_t o) const {
    if (divisor_override != 0) return axis == 0 ? divisor_override : 1;
    return is_adaptive ? real_taps(axis, o).size() : axes[axis].counted_taps(o, count_padding);
  }
};

// Offsets are uint8 for windows of up to this many cells, and int32 for larger ones.
inline constexpr int64_t kByteOffsetCells = 256;
inline constexpr int64_t kMaxWindowCells = INT32_MAX;

TORCH_OPS_INLINE bool has_byte_offsets(const PoolGeometry& geometry) {
  return !geometry.wide_offsets && geometry.window_cells() <= kByteOffsetCells;
}

}  // namespace torch_ops
