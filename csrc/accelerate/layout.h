#pragma once

#include "ops/layout.h"

namespace torch_ops {

// A quick guess at channels-last, for rules of speed.
inline bool has_channels_innermost(const Tensor& input, int64_t spatial_rank) {
  return input.dim() == spatial_rank + 2 && input.stride(1) == 1 && input.size(1) > 1;
}

// Whether our results get the strides of stock's, for an operator that keeps channels last. Stock
// lets the strides of axes of size 1 decide, and we do not. Its rules vary without a batch axis.
inline bool matches_stock_layout(const Tensor& input, int64_t spatial_rank) {
  if (spatial_rank == 1) {  // stock pools a line as an image of one row
    const Tensor image = input.unsqueeze(-2);
    return input.dim() == 2 ? input.is_contiguous() : matches_stock_layout(image, 2);
  }
  const bool stock_keeps = input.suggest_memory_format() != at::MemoryFormat::Contiguous;
  if (input.dim() != spatial_rank + 2) return !stock_keeps && input.is_contiguous();
  return stock_keeps == is_channels_last(input);
}

}  // namespace torch_ops
