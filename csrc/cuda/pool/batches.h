// The tuned pooling kernels count in 32 bits, so they take a larger array some planes at a time.
#pragma once

#include <algorithm>

#include "cuda/pool/shape.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {

// Whether Axis::adaptive_window() can count in 32 bits, up to the window after the last.
inline bool has_narrow_products(const PoolGeometry& geometry) {
  return std::ranges::all_of(geometry.axes, [](const PoolAxis& axis) {
    return axis.output + 2 <= INT32_MAX / axis.input;
  });
}

// Whether 32 bits hold a position in either array or in a window, and the sum of an axis's fields.
inline bool is_narrow(const PoolGeometry& geometry) {
  const auto capped = [](int64_t value) { return least(value, INT32_MAX); };
  int64_t largest =
      std::max({geometry.input_size(), geometry.output_size(), geometry.window_cells()});
  for (const PoolAxis& axis : geometry.axes) {
    largest = greatest(largest, capped(axis.input) + capped(axis.extent()) + capped(axis.stride) +
                                    capped(axis.dilation) + capped(axis.pad_before) +
                                    capped(axis.pad_after));
  }
  return is_narrow(largest) && (!geometry.is_adaptive || has_narrow_products(geometry));
}

struct Batch {
  int64_t first_input, first_output;

  template <class T, class Void>
  auto* input(Void* whole) const {
    return static_cast<std::conditional_t<std::is_const_v<Void>, const T, T>*>(whole) + first_input;
  }

  template <class T>
  T* output(void* whole) const {
    return static_cast<T*>(whole) + first_output;
  }
};

// Calls visit(geometry, batch) for each batch of planes, or once for all if one is too large.
template <class Visit>
void for_each_batch(const PoolGeometry& whole, const Visit& visit) {
  PoolGeometry part = whole;
  part.planes = 1;
  const int64_t inputs = part.input_size(), outputs = part.output_size();
  int64_t most =
      is_narrow(part) ? largest_narrow_index() / greatest(inputs, outputs) : whole.planes;
  if (most < whole.planes && most > kAccessBytes)
    most -= most % kAccessBytes;  // keeps them aligned
  for (int64_t first = 0; first < whole.planes; first += most) {
    part.planes = least(most, whole.planes - first);
    visit(part, Batch{first * inputs, first * outputs});
  }
}

}  // namespace torch_ops::cuda
