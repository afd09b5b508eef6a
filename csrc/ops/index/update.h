// Scatters into a destination that already holds values, on real data.
#pragma once

#include <functional>

#include "ops/index/indexing.h"
#include "torch_ops/index.h"

namespace torch_ops {

// A slice that no index names keeps its bits. In a contiguous destination on the CPU, it is not
// even written to, since another thread may be updating it.
struct Update {
  using Write = std::function<void()>;

  Reduce reduce;              // any but logsumexp
  bool includes_self = true;  // whether a slice's present values take part
  at::Scalar alpha = 1;       // which multiplies the terms of a sum that includes them

  // Whether it costs only the slices that it names. Any other is worked out in a second table.
  bool is_direct(const Tensor& destination) const;

  // Makes any second table, and returns the step that changes the destination. The indices have
  // been checked. Nothing is empty, and nothing overlaps the destination. The CPU throws if a sum
  // that `alpha` has yet to scale is not finite.
  Write prepare(const Tensor& destination, const Indexing& indexing, const Tensor& updates) const;
};

}  // namespace torch_ops
