// index_select and gather.
#include <ATen/ops/gather.h>
#include <ATen/ops/index_select.h>

#include "accelerate/stand_in.h"
#include "ops/dtypes.h"
#include "torch_ops/index.h"

namespace torch_ops {
namespace {

Objection gather_difference(const Tensor& input, int64_t dim, const Tensor& index,
                            int64_t index_rank, bool differentiates) {
  // There, stock stops at a bad index from within its kernel.
  if (!input.is_cpu()) return objections::kWouldWait;
  if (!goes_straight_to_kernel(index) || !index.is_cpu()) return objections::kNotPlain;
  const bool has_index_dtype = index.scalar_type() == at::kLong || index.scalar_type() == at::kInt;
  if (!kOrderedDtypes.holds(input.scalar_type()) || !has_index_dtype) return objections::kDtype;
  if (dim < -input.dim() || dim >= input.dim() || index.dim() != index_rank ||
      input.numel() == 0 || index.numel() == 0) {
    return objections::kArguments;
  }
  // Stock may add up a gradient in 16 bits, and so come to quite another total.
  return differentiates && input.element_size() == 2 ? objections::kDerivative : nullptr;
}

std::string describe_gather(const char* name, int64_t dim, const Tensor& index) {
  return c10::str(name, "(", dim, ", ", index.is_nested() ? "" : c10::Join("x", index.sym_sizes()),
                  " indices)");
}

struct IndexSelectCall {
  const Tensor& input;
  int64_t dim;
  const Tensor& index;

  std::string description() const { return describe_gather("index_select", dim, index); }
  bool is_small() const { return goes_straight_to_kernel(index) && index.numel() < 64; }

  Objection difference(bool differentiates) const {
    return gather_difference(input, dim, index, 1, differentiates);
  }

  bool is_quicker(bool) const { return input.is_contiguous(); }
  Tensor run() const { return gather(input, index, {.axis = dim}); }
};

struct GatherCall {
  const Tensor& input;
  int64_t dim;
  const Tensor& index;
  bool sparse_grad;

  std::string description() const { return describe_gather("gather", dim, index); }
  bool is_small() const { return goes_straight_to_kernel(index) && index.numel() < 2048; }

  Objection difference(bool differentiates) const {
    if (differentiates && sparse_grad) return objections::kDerivative;
    return gather_difference(input, dim, index, input.dim(), differentiates);
  }

  bool is_quicker(bool) const { return input.is_contiguous(); }
  Tensor run() const { return gather_elements(input, index, {.axis = dim}); }
};

}  // namespace

void stand_in_for_gathers(torch::Library& aten) {
  stand_in<at::_ops::index_select, IndexSelectCall>(aten);
  stand_in<at::_ops::gather, GatherCall>(aten);
}

}  // namespace torch_ops
