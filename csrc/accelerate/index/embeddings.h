// What the forward and backward passes of embeddings share.
#pragma once

#include <ATen/ops/cat.h>
#include <ATen/ops/repeat_interleave.h>

#include "accelerate/index/common.h"

namespace torch_ops {

inline constexpr int64_t kSumMode = 0, kMeanMode = 1, kMaxMode = 2;

inline std::string describe_bags(const char* name, int64_t mode, const Tensor& indices) {
  const char* const reduce = mode == kSumMode ? "sum" : mode == kMeanMode ? "mean" : "max";
  return c10::str(name, "(", reduce, ", ", describe_indices(indices), ")");
}

// `places` are the bags' offsets, or each lookup's bag.
inline Objection bags_difference(const Tensor& table, const Tensor& indices, const Tensor& places,
                                 int64_t mode, const OptionalTensor& weights) {
  const Tensor factors = is_given(weights) ? weights.value_or(Tensor()) : indices;
  for (const Tensor* vector : {&indices, &places, &factors}) {
    if (vector->device() != table.device()) return objections::kNotPlain;
    if (vector->dim() != 1 || is_empty(*vector)) return objections::kArguments;
    if (vector->stride(0) != 1) return objections::kStrides;
  }
  if (!kFloats.holds(table.scalar_type()) || !is_stock_index(indices) ||
      places.dtype() != indices.dtype() ||
      (is_given(weights) && factors.dtype() != table.dtype())) {
    return objections::kDtype;
  }
  const bool fits = table.dim() == 2 && !is_empty(table) && factors.numel() == indices.numel() &&
                    mode >= kSumMode && mode <= (is_given(weights) ? kSumMode : kMaxMode);
  return fits ? nullptr : objections::kArguments;
}

// Where the bags start and the last one ends, whatever `offsets` says of those two ends.
inline Tensor bounds_within(const Tensor& offsets, int64_t bags, int64_t lookups) {
  return at::cat(
      {offsets.new_zeros({1}), offsets.slice(0, 1, bags), offsets.new_full({1}, lookups)});
}

inline Tensor bag_of_each(const Tensor& bounds, int64_t lookups) {
  return at::repeat_interleave(bounds.diff(), /*output_size=*/std::optional(lookups));
}

// Checks the indices, and turns the padding into -1, which kernels skip.
inline Tensor without_padding(const Tensor& indices, int64_t rows, int64_t padding_idx) {
  const Tensor checked = asserted({"embedding", indices, {}}, SymInt(rows)).indices;
  return padding_idx < 0 ? checked : checked.masked_fill(checked.eq(padding_idx), -1);
}

}  // namespace torch_ops
