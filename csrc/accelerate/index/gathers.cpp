// index_select, gather and x[i].
#include <ATen/ops/gather.h>
#include <ATen/ops/index.h>
#include <ATen/ops/index_select.h>
#include <c10/util/accumulate.h>

#include "accelerate/index/subscript.h"
#include "accelerate/stock_gradients.h"
#include "ops/index/gather.h"

namespace torch_ops {
namespace {

Objection gather_difference(const Tensor& input, int64_t dim, const Tensor& index,
                            int64_t index_rank) {
  if (index.device() != input.device()) return objections::kNotPlain;
  if (!find_element(input.scalar_type()) || !is_stock_index(index)) return objections::kDtype;
  // We might copy all of it. On the CPU, that counts as slowness.
  if (input.is_cuda() && !input.is_contiguous()) return objections::kStrides;
  const bool is_ordinary =
      has_axis(input, dim) && index.dim() == index_rank && !is_empty(input) && !is_empty(index);
  return is_ordinary ? nullptr : objections::kArguments;
}

// Stock gives an aligned row a whole block, which a short one leaves idle. With long rows or single
// elements it runs at the speed of memory.
Objection gpu_gather_slowness(double elements, int64_t slice, int64_t element_bytes) {
  const int64_t bytes = slice * element_bytes;
  if (slice == 1 || bytes > 1024) return objections::kSlower;
  return bytes % 16 == 0 ? unless_at_least(elements / static_cast<double>(slice), 1 << 16)
                         : unless_at_least(elements, 1 << 23);
}

std::string describe_gather(const char* name, int64_t dim, const Tensor& index) {
  return c10::str(name, "(", dim, ", ", describe_indices(index), ")");
}

// Stock gathers single elements quickly, so it takes many to repay our set-up.
constexpr int64_t kFewestElements = 1 << 16;

struct IndexSelectCall {
  const Tensor& input;
  int64_t dim;
  const Tensor& index;

  std::string description() const { return describe_gather("index_select", dim, index); }

  bool is_tiny() const {
    return has_fewer_elements(index, 512) && (dim == 0 || has_fewer_elements(input, 4096));
  }
  Objection slowness(bool differentiates) const {
    if (!has_axis(input, dim)) return nullptr;
    if (!input.is_contiguous()) return objections::kSlower;  // we might copy all of it
    const int64_t axis = c10::maybe_wrap_dim(dim, input.dim());
    const auto tables = static_cast<double>(c10::multiply_integers(input.sizes().slice(0, axis)));
    // Stock adds up the gradients as quickly if lookups are few, or few for each narrow row.
    const bool is_thinly_read = input.stride(axis) < 16 && index.numel() < 2 * input.size(axis);
    if (differentiates && (index.numel() < 16 || is_thinly_read)) return objections::kSlower;
    return unless_at_least(tables * static_cast<double>(index.numel()),
                           input.stride(axis) == 1 ? kFewestElements : 512);
  }

  // Our derivative sorts, which only many wide rows repay.
  Objection gpu_slowness(bool differentiates) const {
    if (difference(false) != nullptr) return nullptr;
    const int64_t slice =
        c10::multiply_integers(input.sizes().slice(c10::maybe_wrap_dim(dim, input.dim()) + 1));
    const double elements = static_cast<double>(input.numel()) /
                            static_cast<double>(input.size(dim)) *
                            static_cast<double>(index.numel());
    if (differentiates && (slice < 16 || elements < 1 << 25)) return objections::kDerivative;
    return gpu_gather_slowness(elements, slice, input.element_size());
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

struct GatherCall {
  const Tensor& input;
  int64_t dim;
  const Tensor& index;
  bool sparse_grad;

  std::string description() const { return describe_gather("gather", dim, index); }

  bool is_tiny() const { return has_fewer_elements(index, 8192); }

  // Stock's loop is as quick as ours, if a table gets fewer lookups than it has elements, or has
  // only a few columns.
  Objection slowness(bool) const {
    if (!input.is_contiguous()) return objections::kSlower;
    if (!has_axis(input, dim) || index.dim() != input.dim()) return nullptr;
    const int64_t columns = input.stride(dim);
    const bool has_short_runs = columns > 1 ? columns < 4 && index.stride(-1) != 0
                                            : index.size(dim) < greatest(input.size(dim), 32);
    if (has_short_runs) return objections::kSlower;
    const bool takes_rows = columns > 1 && index.stride(-1) == 0;
    return takes_rows ? nullptr
                      : unless_at_least(static_cast<double>(index.numel()), kFewestElements);
  }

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

struct IndexCall {
  const Tensor& input;
  const IndexList& indices;

  std::string description() const {
    return c10::str("index(", Subscript(input, indices).description(), ")");
  }

  bool is_tiny() const { return Subscript(input, indices).names_fewer(1 << 14); }

  // To stack the coordinates of single elements takes as long as stock does.
  Objection slowness(bool) const {
    const Subscript subscript(input, indices);
    return subscript.tensors().size() > 1 && subscript.slice() == 1 ? objections::kSlower : nullptr;
  }

  Objection gpu_slowness(bool) const {
    const Subscript subscript(input, indices);
    if (subscript.difference() != nullptr) return nullptr;
    if (subscript.tensors().size() > 1 || !input.is_contiguous()) return objections::kSlower;
    return gpu_gather_slowness(subscript.named(), subscript.slice(), input.element_size());
  }

  Objection difference(bool) const {
    const Subscript subscript(input, indices);
    if (const Objection objection = subscript.difference()) return objection;
    return subscript.is_row_major() ? nullptr : objections::kStrides;
  }

  Tensor run() const {
    const Subscript subscript(input, indices);
    return gather_with(subscript.indexing(), subscript.table(), {"index", OutOfRange::assertion});
  }
};

}  // namespace

StandInRecords gather_stand_ins() {
  return {
      stand_in<at::_ops::index_select, IndexSelectCall>(),
      stand_in<at::_ops::gather, GatherCall, Takes::kernel_and_backward_pass>(),
      dispatcher_stand_in<at::_ops::index_Tensor, IndexCall, Takes::kernel_and_backward_pass>(),
  };
}

}  // namespace torch_ops
