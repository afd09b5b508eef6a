// The gradients of pools that stock adds up with atomics on a GPU, and so refuses in deterministic
// mode. These serve the pools whose derivative stock has recorded: under a checkpoint, for
// its strides or in 16 bits, and the fractional ones, which we lack.
#include <ATen/ops/_adaptive_avg_pool2d_backward.h>
#include <ATen/ops/_adaptive_avg_pool3d_backward.h>
#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/adaptive_max_pool2d_backward.h>
#include <ATen/ops/adaptive_max_pool3d_backward.h>
#include <ATen/ops/avg_pool3d_backward.h>
#include <ATen/ops/fractional_max_pool2d_backward.h>
#include <ATen/ops/fractional_max_pool3d_backward.h>
#include <ATen/ops/max_pool3d_with_indices_backward.h>

#include "accelerate/stock_pool.h"
#include "ops/pool/window.h"
#include "torch_ops/index.h"

namespace torch_ops {
namespace {

// A stand-in's `input` is its first argument, which here is the gradient of the pool's result.
template <int kRank>
struct GradientCall {
  const Tensor& input;
  const Tensor& pooled;

  bool is_covered() const { return is_deterministic_on_gpu(input); }
  bool is_tiny() const { return false; }
  Objection slowness(bool) const { return nullptr; }
  Objection gpu_slowness(bool) const { return nullptr; }

  Objection tensors_difference() const {
    if (!is_float(input) || input.dtype() != pooled.dtype()) return objections::kDtype;
    if (const Objection shape = shape_difference(pooled, kRank, /*stock_keeps_layout=*/false))
      return shape;
    const int64_t leading = pooled.dim() - kRank;
    const bool fits = input.device() == pooled.device() && input.dim() == pooled.dim() &&
                      input.sizes().slice(0, leading) == pooled.sizes().slice(0, leading);
    return fits ? nullptr : objections::kArguments;
  }

  Objection difference_with(const Tensor& indices) const {
    if (indices.scalar_type() != at::kLong) return objections::kDtype;
    return indices.sizes() == input.sizes() ? tensors_difference() : objections::kArguments;
  }

  at::IntArrayRef spatial(const Tensor& tensor) const {
    return tensor.sizes().slice(tensor.dim() - kRank);
  }

  at::MemoryFormat layout(bool stock_keeps_layout) const {
    const bool keeps = stock_keeps_layout && pooled.dim() == kRank + 2;
    return keeps ? pooled.suggest_memory_format() : at::MemoryFormat::Contiguous;
  }

  Tensor of_average(const OperatorHandle& adjoint, Description named) const {
    const at::MemoryFormat format = layout(/*stock_keeps_layout=*/kRank == 2);
    named.append({{"input_size", spatial(pooled)},
                  {"channels_last", format != at::MemoryFormat::Contiguous}});
    return call(adjoint, input, named)[0];
  }

  // A window that misses the input has the index -1.
  Tensor of_maximum(const Tensor& indices, bool stock_keeps_layout) const {
    const Tensor planes = scatter(
        input.flatten(-kRank), indices.flatten(-kRank), c10::multiply_integers(spatial(pooled)),
        {.batch_dims = input.dim() - kRank, .out_of_range = OutOfRange::zero});
    return at::_unsafe_view(planes, pooled.sizes()).contiguous(layout(stock_keeps_layout));
  }
};

template <int kRank>
struct AdaptiveAvgGradientCall : GradientCall<kRank> {
  std::string description() const { return c10::str("adaptive_avg_pool", kRank, "d_backward"); }
  Objection difference(bool) const { return this->tensors_difference(); }

  Tensor run() const {
    static const auto adjoint = find_operator("_adaptive_avg_pool_adjoint");
    return this->of_average(adjoint, {{"output_size", this->spatial(this->input)}});
  }
};

template <int kRank>
struct AdaptiveMaxGradientCall : GradientCall<kRank> {
  const Tensor& indices;

  std::string description() const { return c10::str("adaptive_max_pool", kRank, "d_backward"); }
  Objection difference(bool) const { return this->difference_with(indices); }
  Tensor run() const { return this->of_maximum(indices, /*stock_keeps_layout=*/kRank == 2); }
};

template <int kRank>
struct FractionalMaxGradientCall : GradientCall<kRank> {
  at::IntArrayRef kernel, output_size;
  const Tensor& indices;

  std::string description() const { return c10::str("fractional_max_pool", kRank, "d_backward"); }

  Objection difference(bool) const {
    if (const Objection objection = this->difference_with(indices)) return objection;
    return output_size == this->spatial(indices) ? nullptr : objections::kArguments;
  }

  Tensor run() const { return this->of_maximum(indices, /*stock_keeps_layout=*/false); }
};

struct AvgPool3dGradientCall : GradientCall<3> {
  at::IntArrayRef kernel, stride, padding;
  bool ceil_mode, count_include_pad;
  std::optional<int64_t> divisor_override;

  StockWindow window() const {
    static constexpr int64_t kUndilated[] = {1};
    return {3, kernel, stride, padding, kUndilated, ceil_mode};
  }

  std::string description() const { return "avg_pool3d_backward"; }

  Objection difference(bool) const {
    if (const Objection objection = tensors_difference()) return objection;
    const bool is_valid = window().is_well_formed(pooled.dim()) && window().pads_at_most_half();
    return is_valid ? nullptr : objections::kArguments;
  }

  Tensor run() const {
    static const auto adjoint = find_operator("_avg_pool_adjoint");
    const PoolWindow lists = window().ours();
    return of_average(adjoint, {{"kernel_size", lists.kernel_size},
                                {"stride", lists.stride},
                                {"padding", lists.padding},
                                {"ceil_mode", ceil_mode},
                                {"count_include_pad", count_include_pad},
                                {"divisor_override", divisor_override}});
  }
};

struct MaxPool3dGradientCall : GradientCall<3> {
  at::IntArrayRef kernel, stride, padding, dilation;
  bool ceil_mode;
  const Tensor& indices;

  std::string description() const { return "max_pool3d_backward"; }

  Objection difference(bool) const {
    if (const Objection objection = difference_with(indices)) return objection;
    const StockWindow window{3, kernel, stride, padding, dilation, ceil_mode};
    return window.is_well_formed(pooled.dim()) ? nullptr : objections::kArguments;
  }

  Tensor run() const { return of_maximum(indices, /*stock_keeps_layout=*/true); }
};

}  // namespace

StandInRecords refused_gradient_stand_ins() {
  namespace stock = at::_ops;
  return {
      dispatcher_stand_in<stock::_adaptive_avg_pool2d_backward, AdaptiveAvgGradientCall<2>>(),
      dispatcher_stand_in<stock::_adaptive_avg_pool3d_backward, AdaptiveAvgGradientCall<3>>(),
      dispatcher_stand_in<stock::adaptive_max_pool2d_backward, AdaptiveMaxGradientCall<2>>(),
      dispatcher_stand_in<stock::adaptive_max_pool3d_backward, AdaptiveMaxGradientCall<3>>(),
      dispatcher_stand_in<stock::fractional_max_pool2d_backward, FractionalMaxGradientCall<2>>(),
      dispatcher_stand_in<stock::fractional_max_pool3d_backward, FractionalMaxGradientCall<3>>(),
      dispatcher_stand_in<stock::avg_pool3d_backward, AvgPool3dGradientCall>(),
      dispatcher_stand_in<stock::max_pool3d_with_indices_backward, MaxPool3dGradientCall>(),
  };
}

}  // namespace torch_ops
