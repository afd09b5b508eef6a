// What the stand-ins for stock's indexing operators share.
#pragma once

#include "accelerate/stand_in.h"
#include "ops/index/options.h"

namespace torch_ops {

using OptionalTensor = std::optional<Tensor>;

// Of an argument that stock reads in place. A call that needs a larger copy stays with stock.
inline constexpr int64_t kMostCopiedBytes = 32 << 20;

// For any other array that stock does without, on the CPU.
inline Objection unless_scratch_fits(int64_t bytes) {
  return bytes > 64 << 20 ? objections::kMemory : nullptr;
}

inline bool is_given(const OptionalTensor& tensor) {
  return tensor && tensor->defined();
}

inline bool has_axis(const Tensor& input, int64_t dim) {
  return dim >= -input.dim() && dim < input.dim();
}

inline bool is_stock_index(const Tensor& index) {
  return index.scalar_type() == at::kLong || index.scalar_type() == at::kInt;
}

// In 16 bits, stock rounds after every addition, and may come to quite another total.
inline bool sums_as_stock_does(const Tensor& terms) {
  return kSumDtypes.holds(terms.scalar_type()) && terms.element_size() > 2 && !terms.is_complex();
}

// A GPU's kernels fill a whole table, and so do some of the CPU's. Stock touches only the rows that
// it is told to.
inline bool repays_a_table(int64_t table, int64_t work) {
  return table <= 2 * work + 4096;
}

// Stock's names. We have no product.
inline std::optional<Reduce> find_reduce(std::string_view name) {
  if (name == "sum") return Reduce::sum;
  if (name == "mean") return Reduce::mean;
  if (name == "amax" || name == "max") return Reduce::max;
  if (name == "amin" || name == "min") return Reduce::min;
  return {};
}

inline std::string describe_indices(const Tensor& index) {
  return c10::str(shape_name(index), " indices");
}

// As stock treats a bad index: the CPU throws, and a GPU's kernel stops.
inline Indexing asserted(const Indexing& indexing, c10::SymIntArrayRef params) {
  return indexing.checked(indexing.indices, indexing.axis_sizes(params), /*asserts=*/true);
}

}  // namespace torch_ops
