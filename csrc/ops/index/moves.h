// The moves on real data that the private operators are made of. `indexing` is for_kernels(), and
// the results are dense and not empty.
#pragma once

#include "ops/index/indexing.h"

namespace torch_ops {

// If it `checks`, it returns whether every index was in range. If it also `asserts`, a GPU's kernel
// stops at one that is not, and the call does not wait.
bool gather_into(const Tensor& result, const Indexing& indexing, const Tensor& params, bool checks,
                 bool asserts = false);

// The result's dtype is its own summable().
void sum_into(const Tensor& result, const Indexing& indexing, const Tensor& updates);

// Whether sums along axis 0 read these where they lie, as they do in the gradient of a torch.cat.
bool has_rows_with_gaps(const Tensor& updates);

// Adds to what `destination` holds, on the CPU.
void add_into(const Tensor& destination, const Indexing& indexing, const Tensor& updates);

// The lookups that reach each bin of a table with the shape `params`, or those of each bag that
// reach any. The counts have size 1 on the outer axes and those of the slice.
Tensor count_in_bins(const Indexing& indexing, c10::SymIntArrayRef params);
Tensor count_in_bags(const Indexing& indexing, c10::SymIntArrayRef params);

// In the precision of sums. A mean of no terms has no gradient, whatever it is divided by.
Tensor divided(const Tensor& grad, const Tensor& counts);

// For these there is a lookup, and data to read. `results` are the values, and perhaps the winners.
void reduce_bags_into(const Results& results, const Indexing& indexing, const Tensor& params,
                      Statistic statistic);
// Only on the CPU can these three keep what the result holds.
void reduce_bins_into(const Results& results, const Indexing& indexing, const Tensor& updates,
                      Statistic statistic, bool keeps_contents = false,
                      bool mean_rounds_down = false);
void multiply_into(const Tensor& result, const Indexing& indexing, const Tensor& updates,
                   bool keeps_contents);
void keep_last_into(const Tensor& result, const Indexing& indexing, const Tensor& updates,
                    bool keeps_others = false);

}  // namespace torch_ops
