// Copies out the cells of a pool's windows, as [leading axes][windows][taps][windows][taps]...
// This is for real data, and a pool that has windows.
#pragma once

#include "ops/pool/pooling.h"

namespace torch_ops {

// [windows][taps]: the positions of each window's real cells on a spatial axis, and then -1 or the
// axis's size.
Tensor cell_positions(const Pooling& pooling, int64_t axis, c10::Device device);

// Some of each window's taps.
class TapGroup {
 public:
  // They have every tap between them. Each copies out about as many cells as the input has.
  static std::vector<TapGroup> all(const Pooling& pooling, c10::Device device);

  Tensor cells_of(const Tensor& input) const;  // with zeros for the padding
  Tensor beside_cells(Tensor per_window) const;

  // These add in one order on any number of threads.
  Tensor sum_by_window(const Tensor& terms) const;
  Tensor sum_by_cell(Tensor terms) const;

 private:
  explicit TapGroup(const Pooling& pooling);

  const Pooling& pooling_;
  int64_t leading_;
  std::vector<Tensor> positions_;
};

}  // namespace torch_ops
