// A pooling window as stock's operators take it: a list of one value stands for every axis.
#pragma once

#include <ostream>

#include "dispatch/checks.h"
#include "torch_ops/pool.h"

namespace torch_ops {

struct StockWindow {
  int64_t rank;
  at::IntArrayRef kernel, stride, padding, dilation;
  bool ceil_mode;

  struct Axis {
    int kernel, stride, padding, dilation;
  };

  // Whether its lists have the right lengths and ranges for stock, and the input has its axes.
  bool is_well_formed(int64_t input_rank) const;

  // The rest is for a window that is.
  Axis axis(int64_t number) const;

  double cells() const;
  double most_windows_per_cell() const;

  // About how many windows there are along each axis.
  at::DimVector counts(at::IntArrayRef shape) const;

  // About how many cells all the windows read, for each element of the input.
  double reads_per_element(at::IntArrayRef shape) const;

  bool may_miss_the_input(c10::SymIntArrayRef shape) const;
  bool pads_at_most_half() const;

  bool fits_unpadded(at::IntArrayRef shape) const;
  PoolWindow ours() const;
};

// As Python arguments, without those that have their defaults.
std::ostream& operator<<(std::ostream& out, const StockWindow& window);

// One number, if they are all the same.
template <class Size>
std::string per_axis(c10::ArrayRef<Size> sizes) {
  const bool is_uniform =
      !sizes.empty() && std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
  return c10::Join("x", is_uniform ? sizes.slice(0, 1) : sizes);
}

}  // namespace torch_ops
