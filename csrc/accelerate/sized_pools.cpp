// Adaptive pooling and unpooling, which are given their result's size. In 1-D, stock uses the 2-D.
#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/_adaptive_avg_pool2d.h>
#include <ATen/ops/_adaptive_avg_pool3d.h>
#include <ATen/ops/adaptive_max_pool2d.h>
#include <ATen/ops/adaptive_max_pool3d.h>
#include <ATen/ops/max_unpool2d.h>
#include <ATen/ops/max_unpool3d.h>
#include <ATen/ops/mean.h>

#include <numeric>

#include "accelerate/stock_pool.h"
#include "ops/index/indexing.h"

namespace torch_ops {
namespace {

// Stock's adaptive pools and unpools keep channels last only in 2-D.
Objection resizing_difference(const Tensor& input, int64_t rank, c10::SymIntArrayRef output_size) {
  const auto is_positive = [](const SymInt& size) { return size > 0; };
  if (std::ssize(output_size) != rank || !std::ranges::all_of(output_size, is_positive))
    return objections::kArguments;
  return shape_difference(input, rank, /*stock_keeps_layout=*/rank == 2);
}

Objection adaptive_difference(const Tensor& input, int64_t rank, c10::SymIntArrayRef output_size,
                              bool differentiates) {
  if (const Objection objection = resizing_difference(input, rank, output_size)) return objection;
  if (!differentiates || input.element_size() > 2) return nullptr;
  double windows_per_cell = 1;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t growth =
        (output_size[axis] / input.sym_size(axis - rank)).guard_int(__FILE__, __LINE__);
    windows_per_cell *= 2 + static_cast<double>(growth);
  }
  return gradient_difference(input, windows_per_cell);
}

// Our quick strategy cannot take a call in which one axis grows much and another shrinks.
Objection adaptive_slowness(const Tensor& input, at::IntArrayRef output_size) {
  double cells = 1, windows = 1, between = 1;
  for (int64_t axis = 1; axis <= least(input.dim(), std::ssize(output_size)); ++axis) {
    cells *= static_cast<double>(input.size(-axis));
    windows *= static_cast<double>(output_size.end()[-axis]);
    between *= static_cast<double>(greatest(input.size(-axis), output_size.end()[-axis]));
  }
  if (between > cells + windows || has_odd_windows(input, output_size, /*lines_are_odd=*/true))
    return objections::kSlower;
  // In 3-D we would first copy it, which takes many cells and narrow lanes to repay.
  if (output_size.size() < 3 || input.is_contiguous()) return nullptr;
  return input.element_size() == 8 ? objections::kSlower
                                   : unless_at_least(static_cast<double>(input.numel()), 1 << 19);
}

// Stock's adaptive kernels take about four times as long for a cell as its others.
Objection gpu_adaptive_slowness(const Tensor& input, bool differentiates) {
  return gpu_pool_slowness(input, 4 * static_cast<double>(input.numel()), differentiates);
}

template <int kRank>
struct AdaptiveMaxPoolCall {
  const Tensor& input;
  at::IntArrayRef output_size;

  std::string description() const {
    return c10::str("adaptive_max_pool", kRank, "d(", per_axis(output_size), ")");
  }

  bool is_tiny() const { return has_fewer_elements(input, 1 << 16); }
  Objection slowness(bool differentiates) const {
    const bool has_channels = has_channels_innermost(input, kRank);
    if (has_channels && input.numel() < 1 << 17) return objections::kSmall;
    // Stock works along the channels too, and windows of a cell or two are mostly their indices.
    if (kRank == 2 && has_channels && input.size(1) >= 16 && output_size.size() == 2 &&
        (output_size[0] > input.size(2) / 2 || output_size[1] > input.size(3) / 2))
      return objections::kSlower;
    // In a few large windows, stock's branches are predictable and a gradient is mostly zeros.
    if (std::accumulate(output_size.begin(), output_size.end(), 1.0, std::multiplies<double>()) <=
        1 << 2 * kRank) {
      if (has_channels && (differentiates || kRank == 3)) return objections::kSlower;
      if (!has_channels && input.numel() < 1 << 19) return objections::kSmall;
    }
    return adaptive_slowness(input, output_size);
  }
  Objection gpu_slowness(bool differentiates) const {
    return gpu_adaptive_slowness(input, differentiates);
  }

  Objection difference(bool differentiates) const {
    if (!is_float(input)) return objections::kDtype;
    if (std::ranges::any_of(output_size, [](int64_t size) { return size < 0; }))
      return objections::kArguments;
    return adaptive_difference(input, kRank, c10::fromIntArrayRefKnownNonNegative(output_size),
                               differentiates);
  }

  auto run() const {
    return with_stock_derivative(
        adaptive_max_pool_with_indices(as_stock_reads(input, kRank), output_size));
  }
};

template <int kRank>
struct AdaptiveAvgPoolCall {
  const Tensor& input;
  c10::SymIntArrayRef output_size;

  std::string description() const {
    return c10::str("adaptive_avg_pool", kRank, "d(", per_axis(output_size), ")");
  }

  bool is_tiny() const { return has_fewer_elements(input, 1 << 15); }
  Objection slowness(bool) const {
    return adaptive_slowness(input, C10_AS_INTARRAYREF_SLOW(output_size));
  }
  Objection gpu_slowness(bool differentiates) const {
    return gpu_adaptive_slowness(input, differentiates);
  }

  Objection difference(bool differentiates) const {
    // In 3-D, stock adds up 16-bit floats in 16 bits.
    if (!is_float(input) || (kRank == 3 && input.element_size() == 2)) return objections::kDtype;
    return adaptive_difference(input, kRank, output_size, differentiates);
  }

  Tensor run() const {
    return with_stock_derivative(
        adaptive_avg_pool(as_stock_reads(input, kRank), C10_AS_INTARRAYREF_SLOW(output_size)));
  }
};

// Stock's adaptive average to a size of 1 is a mean, with just these arguments. Its derivative
// saves nothing, and in some versions writes nothing either.
struct GlobalAvgPoolCall {
  const Tensor& input;
  at::OptionalIntArrayRef dims;
  bool keepdim;
  std::optional<at::ScalarType> dtype;

  bool is_covered() const {
    return keepdim && !dtype && dims && (dims->equals({-1, -2}) || dims->equals({-1, -2, -3}));
  }

  int64_t rank() const { return std::ssize(*dims); }
  std::string description() const { return c10::str("adaptive_avg_pool", rank(), "d(1)"); }
  bool is_tiny() const { return false; }  // a mean takes longer still to set up

  // Stock's reduction runs at the speed of memory, except along short rows.
  int64_t row_length() const {
    return input.dim() > rank() && input.is_contiguous() ? input.stride(-rank() - 1) : 0;
  }
  Objection slowness(bool) const {
    const bool has_long_rows =
        row_length() >= 128 || (has_channels_innermost(input, rank()) && input.size(1) >= 8);
    const bool is_streamed = has_long_rows && input.numel() * input.element_size() >= 4 << 20;
    return is_streamed && input.element_size() > 2 ? objections::kSlower : nullptr;
  }
  Objection gpu_slowness(bool) const {
    const bool has_short_planes = row_length() > 0 && row_length() <= 256;
    return has_short_planes ? unless_at_least(static_cast<double>(input.numel()), 1 << 23)
                            : objections::kSlower;
  }

  Objection difference(bool) const {
    if (!is_float(input)) return objections::kDtype;
    // A mean reads any strides in place. We would copy, and a view may be far larger than its data.
    const bool is_dense = input.is_contiguous() ||
                          (is_channels_last(input, rank()) && input.is_non_overlapping_and_dense());
    if (!is_dense) return objections::kStrides;
    return shape_difference(input, rank(), /*stock_keeps_layout=*/false);
  }

  Tensor run() const {
    const Tensor means = adaptive_avg_pool(input, at::DimVector(rank(), 1));
    return means.resize_(means.sizes(), at::MemoryFormat::Contiguous);  // only the strides change
  }
};

// Its derivative is stock's, which is a gather, and saves only the indices.
template <int kRank>
struct UnpoolCall {
  const Tensor& input;
  const Tensor& indices;
  c10::SymIntArrayRef output_size;
  at::IntArrayRef stride = {}, padding = {};  // in 3-D, where stock only checks them

  std::string description() const {
    return c10::str("max_unpool", kRank, "d(to ", per_axis(output_size), ")");
  }

  bool is_tiny() const { return has_fewer_elements(input, 4096); }
  // Stock's threads share a channels-last image, at the price of a race between equal indices.
  Objection slowness(bool) const {
    // In 64 bits, it is as quick with many images too.
    const bool suits_stock = kRank == 2 && input.dim() == 4 && is_channels_last(input, kRank) &&
                             (input.size(0) < at::get_num_threads() || input.element_size() == 8);
    // Planes that outgrow the cache go at the speed of memory on both sides.
    const bool has_large_planes =
        input.dim() >= kRank &&
        c10::multiply_integers(input.sizes().slice(input.dim() - kRank)) > 1 << 15;
    return suits_stock || has_large_planes ? objections::kSlower : nullptr;
  }
  Objection gpu_slowness(bool) const {
    return gpu_pool_slowness(input, 2 * static_cast<double>(input.numel()),
                             /*takes_two_launches=*/true);
  }

  Objection difference(bool) const {
    if (!is_float(input) || indices.scalar_type() != at::kLong) return objections::kDtype;
    if (input.is_cpu() && at::globalContext().deterministicAlgorithms())
      return objections::kNondeterministic;
    const auto is_positive = [](int64_t step) { return step > 0; };
    if (kRank == 3 &&
        (stride.size() != 3 || padding.size() != 3 || !std::ranges::all_of(stride, is_positive))) {
      return objections::kArguments;
    }
    if (indices.device() != input.device() || indices.sizes() != input.sizes())
      return objections::kArguments;
    const Objection objection = resizing_difference(input, kRank, output_size);
    if (!input.is_cuda() || (objection != nullptr && objection != objections::kStrides))
      return objection;
    // We would copy it, which pays only if stock would refuse the call. Its result is contiguous.
    if (is_deterministic_on_gpu(input)) return nullptr;
    return input.is_contiguous() ? objection : objections::kStrides;
  }

  // On a GPU, stock's kernel stops at a bad index.
  Tensor run() const {
    static const auto unpool = find_operator("_unpool");
    const at::IntArrayRef sizes = C10_AS_INTARRAYREF_SLOW(output_size);
    if (input.is_cpu()) return max_unpool(as_stock_reads(input, kRank), indices, sizes);
    const Indexing checked = Indexing("max_unpool", indices, {})
                                 .checked(input.detach(), c10::multiply_integers(output_size),
                                          /*asserts=*/true);
    return call(unpool, input.contiguous(),
                {{"indices", checked.indices}, {"output_size", sizes}})[0];
  }
};

}  // namespace

StandInRecords sized_pool_stand_ins() {
  namespace stock = at::_ops;
  return {
      stand_in<stock::adaptive_max_pool2d, AdaptiveMaxPoolCall<2>>(),
      stand_in<stock::adaptive_max_pool3d, AdaptiveMaxPoolCall<3>>(),
      stand_in<stock::_adaptive_avg_pool2d, AdaptiveAvgPoolCall<2>>(),
      stand_in<stock::_adaptive_avg_pool3d, AdaptiveAvgPoolCall<3>>(),
      dispatcher_stand_in<stock::mean_dim, GlobalAvgPoolCall>(),
      dispatcher_stand_in<stock::max_unpool2d, UnpoolCall<2>>(),
      dispatcher_stand_in<stock::max_unpool3d, UnpoolCall<3>>(),
  };
}

}  // namespace torch_ops
