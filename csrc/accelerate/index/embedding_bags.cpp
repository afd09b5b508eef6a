// The forward pass of embedding_bag. Its three other results are what stock's backward pass reads,
// and what a compiled graph expects, so they have stock's shapes, which depend on the device.
#include <ATen/ops/_embedding_bag.h>
#include <ATen/ops/_embedding_bag_forward_only.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/where.h>

#include "accelerate/index/embeddings.h"
#include "ops/index/moves.h"
#include "ops/layout.h"

namespace torch_ops {
namespace {

struct Winners {
  Tensor values, rows;  // -1 for an empty bag
};

Winners find_maxima(const Tensor& table, const Indexing& bags) {
  const Sizes shape = bags.result_shape(table.sym_sizes());
  Winners winners{allocate(table, shape, table.scalar_type()), allocate(table, shape, at::kLong)};
  reduce_bags_into({winners.values, winners.rows}, bags, table, Statistic::max);
  return winners;
}

bool may_copy(const Tensor& table) {
  return table.numel() * table.element_size() <= kMostCopiedBytes;
}

// In stock a NaN wins only as the first of its bag, and in our kernels it always does.
Winners find_stock_maxima(const Tensor& table, const Indexing& bags) {
  if (table.is_cpu()) {
    Winners winners = find_maxima(table, bags);
    if (!std::isnan(winners.values.sum(at::kFloat).item<float>())) return winners;
    CHECK_ARGUMENT("embedding_bag", may_copy(table), "the table is too large to copy");
  }
  constexpr double kHighest = std::numeric_limits<double>::infinity();
  const Winners numbers = find_maxima(table.nan_to_num(-kHighest, kHighest, -kHighest), bags);
  const Tensor first_rows = find_maxima(table.new_zeros({}).expand({table.size(0), 1}), bags).rows;
  const Tensor firsts = gather(table, first_rows.flatten(), {.out_of_range = OutOfRange::zero});
  const Tensor stays = firsts.isnan();
  return {at::where(stays, firsts, numbers.values), at::where(stays, first_rows, numbers.rows)};
}

template <bool kForwardOnly>
struct EmbeddingBagCall {
  const Tensor &input, &indices, &offsets;
  bool scale_grad_by_freq;
  int64_t mode;
  bool sparse;
  const OptionalTensor& weights;
  bool include_last_offset;
  int64_t padding_idx;

  std::string description() const { return describe_bags("embedding_bag", mode, indices); }
  bool is_tiny() const { return has_fewer_elements(indices, 2048); }

  Objection slowness(bool) const {
    constexpr int64_t kUncachedBytes = 32 << 20;
    if (indices.numel() < offsets.numel()) return objections::kSlower;
    const int64_t width = input.dim() == 2 ? input.size(1) : 0;
    const bool is_narrow = width == 1;
    if (mode == kMaxMode && is_narrow) return objections::kSlower;
    if (mode == kMaxMode)
      return unless_at_least(static_cast<double>(indices.numel() * width), 1 << 16);
    if (!has_generated_loop()) return nullptr;
    if (indices.numel() < 8 * offsets.numel() || is_narrow) return objections::kSlower;
    if (mode == kMeanMode) return unless_at_least(static_cast<double>(indices.numel()), 1 << 15);
    const bool misses_cache =
        input.numel() * input.element_size() >= kUncachedBytes && indices.numel() >= 1 << 16;
    return misses_cache ? nullptr : objections::kSlower;
  }

  // We take a dozen launches to give the three results that only the backward pass reads.
  Objection gpu_slowness(bool) const {
    if (mode == kMaxMode || input.dim() != 2) return objections::kSlower;
    return unless_at_least(static_cast<double>(indices.numel() * input.size(1)), 1 << 27);
  }

  Objection difference(bool) const {
    if (const Objection objection = bags_difference(input, indices, offsets, mode, weights))
      return objection;
    if (bag_count() < 1 || padding_idx < -1 || padding_idx >= input.size(0))
      return objections::kArguments;
    if (input.stride(1) != 1) return objections::kStrides;
    const bool copies_table = mode == kMaxMode && input.is_cuda();
    return !copies_table || may_copy(input) ? nullptr : objections::kSlower;
  }

  int64_t bag_count() const { return offsets.size(0) - (include_last_offset ? 1 : 0); }

  // On a GPU, stock reads neither the first offset nor one after the last bag.
  Tensor bounds() const {
    if (input.is_cuda()) return bounds_within(offsets, bag_count(), indices.numel());
    return include_last_offset ? offsets : at::constant_pad_nd(offsets, {0, 1}, indices.numel());
  }

  // Whether stock's sum or mean runs quick generated code. Its sum then gives no bag numbers.
  bool has_generated_loop() const {
    return input.is_cpu() && input.scalar_type() != at::kDouble && padding_idx < 0;
  }

  std::tuple<Tensor, Tensor, Tensor, Tensor> run() const {
    const Indexing bags =
        Indexing("embedding_bag", without_padding(indices, input.size(0), padding_idx),
                 {.has_bags = true, .offsets = bounds()})
            .with_checked_offsets(input, /*asserts=*/true)
            .for_kernels(input.sym_sizes());

    Tensor output, max_indices;
    if (mode == kMaxMode) {
      const Winners winners = find_stock_maxima(input, bags);
      output = winners.values;
      max_indices =
          (input.is_cpu() ? winners.rows.clamp_min_(0) : winners.rows).to(indices.dtype());
    } else if (is_given(weights)) {
      output = gather_reduce(
          input, bags.indices,
          {.offsets = bags.offsets, .out_of_range = OutOfRange::zero, .weights = weights});
    } else {
      output = allocate(input, bags.result_shape(input.sym_sizes()), input.scalar_type());
      reduce_bags_into({output}, bags, input, mode == kMeanMode ? Statistic::mean : Statistic::sum);
    }

    const bool has_size_per_offset = input.is_cuda() || (kForwardOnly && mode == kSumMode);
    const Tensor sizes = indices.new_zeros(has_size_per_offset ? offsets.size(0) : bag_count());
    if (input.is_cuda() || mode != kSumMode) {
      sizes.narrow(0, 0, bag_count())
          .copy_(padding_idx < 0 ? bags.offsets.diff() : count_in_bags(bags, input.sym_size(0)));
    }
    if (mode != kMaxMode) max_indices = input.is_cpu() ? sizes.clone() : indices.new_empty({0});
    const Tensor bag_numbers = mode == kSumMode && has_generated_loop()
                                   ? indices.new_empty({0})
                                   : bag_of_each(bags.offsets, indices.numel()).to(indices.dtype());
    return {output, bag_numbers, sizes, max_indices};
  }
};

}  // namespace

StandInRecords embedding_bag_stand_ins() {
  namespace stock = at::_ops;
  return {
      dispatcher_stand_in<stock::_embedding_bag, EmbeddingBagCall<false>,
                          Takes::kernel_and_backward_pass>(),
      dispatcher_stand_in<stock::_embedding_bag_forward_only, EmbeddingBagCall<true>>(),
  };
}

}  // namespace torch_ops
