// index_select, gather and index_add_.
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/gather.h>
#include <ATen/ops/index_add.h>
#include <ATen/ops/index_select.h>
#include <c10/util/accumulate.h>

#include "accelerate/stand_in.h"
#include "accelerate/stock_gradients.h"
#include "ops/dtypes.h"
#include "ops/index/moves.h"
#include "torch_ops/index.h"

namespace torch_ops {
namespace {

bool has_axis(const Tensor& input, int64_t dim) {
  return dim >= -input.dim() && dim < input.dim();
}

Objection gather_difference(const Tensor& input, int64_t dim, const Tensor& index,
                            int64_t index_rank) {
  if (index.device() != input.device()) return objections::kNotPlain;
  const bool has_index_dtype = index.scalar_type() == at::kLong || index.scalar_type() == at::kInt;
  if (!find_element(input.scalar_type()) || !has_index_dtype) return objections::kDtype;
  // We might copy all of it. On the CPU, that counts as slowness.
  if (input.is_cuda() && !input.is_contiguous()) return objections::kStrides;
  const bool is_ordinary =
      has_axis(input, dim) && index.dim() == index_rank && !is_empty(input) && !is_empty(index);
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
    if (!has_axis(input, dim)) return nullptr;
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
    const bool is_read_in_place =
        index.sym_sizes().slice(whole) == input.sym_sizes().slice(whole) &&
        indexing.without_expanded_axes().indices.is_contiguous();
    return is_read_in_place ? nullptr : objections::kStrides;
  }

  Tensor run() const {
    return gather_elements(input, index, {.axis = dim, .out_of_range = OutOfRange::assertion});
  }
};

// Its derivative is stock's. Only the CPU's kernels can add to a destination.
struct IndexAddCall {
  const Tensor& input;
  int64_t dim;
  const Tensor& index;
  const Tensor& source;
  const at::Scalar& alpha;

  bool is_covered() const { return input.is_cpu(); }
  std::string description() const { return describe_gather("index_add_", dim, index); }
  bool is_tiny() const { return has_fewer_elements(source, 1 << 15); }

  // Stock is quick at adding up single elements. Grouping pays only if slices get several updates.
  Objection slowness(bool) const {
    if (!has_axis(input, dim)) return nullptr;
    const bool pays = input.stride(dim) > 1 && index.numel() >= 2 * input.size(dim);
    return pays ? nullptr : objections::kSlower;
  }

  Objection difference(bool) const {
    if (const Objection objection = gather_difference(input, dim, index, /*index_rank=*/1))
      return objection;
    // In 16 bits, stock rounds after every addition.
    if (!kSumDtypes.holds(input.scalar_type()) || input.element_size() == 2 || input.is_complex() ||
        source.dtype() != input.dtype())
      return objections::kDtype;
    if (!input.is_contiguous() || !source.is_contiguous() || !index.is_contiguous())
      return objections::kStrides;
    const bool overlaps = at::get_overlap_status(input, source) != at::MemOverlapStatus::No ||
                          at::get_overlap_status(input, index) != at::MemOverlapStatus::No;
    const bool is_unscaled = !alpha.isComplex() && !alpha.isBoolean() && alpha.toDouble() == 1;
    return source.is_cpu() && is_unscaled && !overlaps ? nullptr : objections::kArguments;
  }

  Indexing check() const {
    const Indexing indexing("index_add_", index, {.axis = c10::maybe_wrap_dim(dim, input.dim())});
    check_shape(indexing.op, "source", source, indexing.result_shape(input.sym_sizes()));
    return indexing.checked(source, indexing.axis_sizes(input.sym_sizes()));
  }

  void write(const Indexing& indexing) const { add_into(input, indexing, source); }
};

}  // namespace

StandInRecords index_stand_ins() {
  return {
      stand_in<at::_ops::index_select, IndexSelectCall>(),
      stand_in<at::_ops::gather, GatherCall, Takes::kernel>(),
      dispatcher_stand_in<at::_ops::index_add_, IndexAddCall>(),
  };
}

}  // namespace torch_ops
