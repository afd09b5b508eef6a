// The moves on real data that the private operators are made of. `indexing` is for_kernels(), and
// the results are dense and not empty.
#pragma once

#include "ops/index/indexing.h"

namespace torch_ops {

// If it `checks`, it returns whether every index was in range.
bool gather_into(const Tensor& result, const Indexing& indexing, const Tensor& params, bool checks);

// The result's dtype is its own summable().
void sum_into(const Tensor& result, const Indexing& indexing, const Tensor& updates);

// Adds to what `destination` holds, on the CPU. The updates are dense too.
void add_into(const Tensor& destination, const Indexing& indexing, const Tensor& updates);

// For these there is a lookup, and data to read. `results` are the values, and perhaps the winners.
void reduce_bags_into(const Results& results, const Indexing& indexing, const Tensor& params,
                      Statistic statistic);
void reduce_bins_into(const Results& results, const Indexing& indexing, const Tensor& updates,
                      Statistic statistic);
void keep_last_into(const Tensor& result, const Indexing& indexing, const Tensor& updates);

}  // namespace torch_ops
