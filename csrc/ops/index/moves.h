// The two moves on real data that the private operators are made of. `indexing` is for_kernels().
#pragma once

#include "ops/index/indexing.h"

namespace torch_ops {

// Fills `result`, which is not empty. If it `checks`, it returns whether every index was in range.
bool gather_into(const Tensor& result, const Indexing& indexing, const Tensor& params, bool checks);

// Fills `result`, which is not empty and has a dtype that is its own summable().
void sum_into(const Tensor& result, const Indexing& indexing, const Tensor& updates);

}  // namespace torch_ops
