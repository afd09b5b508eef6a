#pragma once

#include "core/common.h"

namespace torch_ops {

// output[p][indices[p][i][c]][c] = input[p][i][c] for each i in turn, and zero elsewhere. All three
// are dense, with planes and channels as in PoolGeometry. The indices are int64.
struct UnpoolGeometry {
  int64_t planes = 1;
  int64_t input_pixels = 1;
  int64_t output_pixels = 1;
  int64_t channels = 1;

  TORCH_OPS_INLINE int64_t inputs() const { return planes * input_pixels * channels; }
  TORCH_OPS_INLINE int64_t outputs() const { return planes * output_pixels * channels; }
};

}  // namespace torch_ops
