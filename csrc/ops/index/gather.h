#pragma once

#include "ops/index/options.h"

namespace torch_ops {

// Checks the shapes, and the indices as `rule` asks, and then calls the private gather.
Tensor gather_with(const Indexing& indexing, const Tensor& params, const RangeRule& rule,
                   bool sparse_grad = false);

}  // namespace torch_ops
