// The dense gradients of embedding and embedding_bag. Stock builds the sparse ones out of gathers.
#include <ATen/ops/_embedding_bag_dense_backward.h>
#include <ATen/ops/_embedding_bag_per_sample_weights_backward.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/embedding_dense_backward.h>

#include "accelerate/index/embeddings.h"
#include "ops/index/moves.h"
#include "ops/layout.h"

namespace torch_ops {
namespace {

// On a GPU, stock adds up a table's gradient in float32.
bool is_summed_alike(const Tensor& grad) {
  return kFloats.holds(grad.scalar_type()) && (grad.is_cuda() || sums_as_stock_does(grad));
}

// Stock lacks some of a bag's gradients for it.
bool may_be_refused(const Tensor& grad) {
  return grad.is_cuda() && grad.dtype() == at::kBFloat16;
}

struct EmbeddingGradientCall {
  const Tensor &input, &indices;
  const SymInt &rows, &padding_idx;
  bool scale_grad_by_freq;

  std::string description() const {
    return c10::str("embedding_backward(", describe_indices(indices), ")");
  }
  bool is_tiny() const { return has_fewer_elements(indices, 1024); }
  Objection slowness(bool) const { return nullptr; }
  Objection gpu_slowness(bool) const {
    return unless_at_least(static_cast<double>(indices.numel()), 1 << 12);
  }

  Objection difference(bool) const {
    if (indices.device() != input.device()) return objections::kNotPlain;
    if (!is_summed_alike(input) || !is_stock_index(indices)) return objections::kDtype;
    if (scale_grad_by_freq && input.element_size() == 2)
      return objections::kDtype;  // sums overflow
    const bool fits = input.dim() == indices.dim() + 1 && !is_empty(input) && rows > 0 &&
                      input.sizes().slice(0, indices.dim()) == indices.sizes();
    return fits ? nullptr : objections::kArguments;
  }

  Tensor run() const {
    const Sizes shape{rows, input.sym_size(-1)};
    const Tensor lookups = without_padding(indices, rows.expect_int(), padding_idx.expect_int());
    const Indexing indexing = Indexing("embedding", lookups, {}).for_kernels(shape);
    Tensor sums = allocate(input, shape, input.scalar_type());
    sum_into(sums, indexing, input);
    return scale_grad_by_freq ? sums.div_(count_in_bins(indexing, shape).clamp_min_(1)) : sums;
  }
};

struct BagGradientCall {
  const Tensor &input, &indices, &bag_numbers, &sizes, &max_indices;
  const SymInt& rows;
  bool scale_grad_by_freq;
  int64_t mode;
  const OptionalTensor& weights;
  int64_t padding_idx;

  std::string description() const { return describe_bags("embedding_bag_backward", mode, indices); }
  bool is_tiny() const { return has_fewer_elements(indices, 1024); }

  // Stock skips the empty bags of a max.
  Objection slowness(bool) const {
    const int64_t fewest = mode == kMaxMode ? 2 * sizes.numel() : sizes.numel();
    return indices.numel() < fewest ? objections::kSlower : nullptr;
  }

  Objection gpu_slowness(bool) const {
    return mode == kMaxMode ? objections::kSlower
                            : unless_at_least(static_cast<double>(indices.numel()), 1 << 18);
  }

  Objection difference(bool) const {
    if (const Objection objection = bags_difference(input, indices, bag_numbers, mode, weights))
      return objection;
    if (!is_summed_alike(input) || (mode == kMaxMode && may_be_refused(input)))
      return objections::kDtype;
    // On the CPU, stock scales a row by the frequency of some other row.
    const bool fits = !scale_grad_by_freq && rows > 0 && bag_numbers.numel() == indices.numel() &&
                      (mode == kSumMode || (sizes.dim() == 1 && sizes.size(0) >= input.size(0)));
    return fits ? nullptr : objections::kArguments;
  }

  Tensor size_of_each() const { return sizes.narrow(0, 0, input.size(0)).unsqueeze(1); }

  Tensor run() const {
    const int64_t size = rows.expect_int();
    if (mode == kMaxMode) {
      return scatter_elements(input, max_indices.masked_fill(size_of_each().eq(0), -1), size,
                              {.out_of_range = OutOfRange::zero});
    }
    const Tensor shares =
        mode == kMeanMode ? divided(input, size_of_each()).to(input.dtype()) : input;
    return gather_scatter(
        shares, bag_numbers, without_padding(indices, size, padding_idx), size,
        {.weights = is_given(weights) ? weights : std::nullopt, .out_of_range = OutOfRange::zero});
  }
};

struct SampleWeightGradientCall {
  const Tensor &input, &table, &indices, &offsets, &bag_numbers;
  int64_t mode, padding_idx;

  std::string description() const {
    return c10::str("per_sample_weights_backward(", describe_indices(indices), ")");
  }
  bool is_tiny() const { return has_fewer_elements(indices, 4096); }
  Objection slowness(bool) const { return nullptr; }

  Objection difference(bool) const {
    if (const Objection objection = bags_difference(table, indices, offsets, mode, {}))
      return objection;
    if (input.dtype() != table.dtype() || may_be_refused(input)) return objections::kDtype;
    if (table.stride(1) != 1) return objections::kStrides;  // we would copy all of it
    return mode == kSumMode && input.dim() == 2 ? nullptr : objections::kArguments;
  }

  Tensor run() const {
    return gather_dot(
        table, without_padding(indices, table.size(0), padding_idx), input,
        is_empty(bag_numbers)
            ? bag_of_each(bounds_within(offsets, input.size(0), indices.numel()), indices.numel())
            : bag_numbers,
        {.out_of_range = OutOfRange::zero});
  }
};

}  // namespace

StandInRecords embedding_gradient_stand_ins() {
  namespace stock = at::_ops;
  return {
      backward_pass_stand_in<stock::embedding>(),  // whose forward pass is index_select
      dispatcher_stand_in<stock::embedding_dense_backward, EmbeddingGradientCall>(),
      dispatcher_stand_in<stock::_embedding_bag_dense_backward, BagGradientCall>(),
      dispatcher_stand_in<stock::_embedding_bag_per_sample_weights_backward,
                          SampleWeightGradientCall>(),
  };
}

}  // namespace torch_ops
