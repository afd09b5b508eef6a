#pragma once

#include "core/pool_geometry.h"

namespace torch_ops::cpu {

enum class Task : uint8_t {
  sum,
  extreme,
  extreme_with_offsets,
  mean_adjoint,
  select_adjoint,  // sends each gradient to its window's saved offset
};

// A pooling call, as far as the choice of a strategy and its plan depend on it.
struct PoolJob {
  const PoolGeometry& geometry;
  Task task;
  int64_t lane_bytes;
  int64_t lanes;  // in a vector

  TORCH_OPS_INLINE bool is_forward() const { return task < Task::mean_adjoint; }
};

}  // namespace torch_ops::cpu
