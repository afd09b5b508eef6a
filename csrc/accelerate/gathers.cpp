// index_select and gather.
#include <ATen/ops/gather.h>
#include <ATen/ops/index_select.h>
#include <c10/util/accumulate.h>

#include "accelerate/stand_in.h"
#include "accelerate/stock_gradients.h"
#include "ops/dtypes.h"
#include "ops/index/indexing.h"
#include "torch_ops/index.h"

namespace torch_ops {
namespace {

bool has_axis(const Tensor& input, int64_t dim) {
  return dim >= -input.dim() && dim < input.dim();
}

Objection gather_difference(const Tensor& input, int64_t dim, const Tensor& index,
                            int64_t index_rank) {
  if (!goes_straight_to_kernel(index) || index.device() != input.device())
    return objections::kNotPlain;
  const bool has_index_dtype = index.scalar_type() == at::kLong || index.scalar_type() == at::kInt;
  if (!find_element(input.scalar_type()) || !has_index_dtype) return objections::kDtype;
  // We might copy all of it. On the CPU, that counts as slowness.
  if (input.is_cuda() && !input.is_contiguous()) return objections::kStrides;
  const bool is_ordinary =
      has_axis(input, dim) && index.dim() == index_rank && input.numel() > 0 && index.numel() > 0;
  return is_ordinary ? nullptr : objections::kArguments;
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

  bool is_tiny() const {
    return has_fewer_elements(index, 512) && (dim == 0 || has_fewer_elements(input, 4096));
  }
  Objection slowness(bool) const {
    if (!goes_straight_to_kernel(index) || !has_axis(input, dim)) return nullptr;
    if (!input.is_contiguous()) return objections::kSlower;  // we might copy all of it
    const int64_t axis = c10::maybe_wrap_dim(dim, input.dim());
    const auto tables = static_cast<double>(c10::multiply_integers(input.sizes().slice(0, axis)));
    return unless_at_least(tables * static_cast<double>(index.numel()),
                           input.stride(axis) == 1 ? 8192 : 512);
  }

  Objection difference(bool differentiates) const {
    // Stock adds up the gradient in the input's dtype, and in 16 bits may come to another total.
    if (differentiates && input.element_size() == 2) return objections::kDerivative;
    return gather_difference(input, dim, index, /*index_rank=*/1);
  }

  Tensor run() const {
    return with_stock_derivative(
        gather(input, index, {.axis = dim, .out_of_range = OutOfRange::assertion}),
        /*is_pool=*/false);
  }
};

// Stock's derivative is as quick as ours.
struct GatherCall {
  const Tensor& input;
  int64_t dim;
  const Tensor& index;
  bool sparse_grad;

  std::string description() const { return describe_gather("gather", dim, index); }

  bool is_tiny() const { return has_fewer_elements(index, 8192); }
  Objection slowness(bool) const { return input.is_contiguous() ? nullptr : objections::kSlower; }

  Objection difference(bool) const {
    if (const Objection objection = gather_difference(input, dim, index, input.dim()))
      return objection;
    // Stock reads any strides in place, where we would need scratch memory.
    const int64_t axis = c10::maybe_wrap_dim(dim, input.dim());
    const Indexing indexing(
        "gather", index, {.axis = axis, .batch_dims = axis, .inner_dims = input.dim() - 1 - axis});
    const int64_t whole = least(axis + 2, input.dim());
    const bool is_read_in_place = index.sizes().slice(whole) == input.sizes().slice(whole) &&
                                  indexing.without_expanded_axes().indices.is_contiguous();
    return is_read_in_place ? nullptr : objections::kStrides;
  }

  Tensor run() const {
    return gather_elements(input, index, {.axis = dim, .out_of_range = OutOfRange::assertion});
  }
};

}  // namespace

void stand_in_for_gathers(torch::Library& aten) {
  stand_in<at::_ops::index_select, IndexSelectCall>(aten);
  stand_in<at::_ops::gather, GatherCall, Takes::kernel>(aten);
}

}  // namespace torch_ops
