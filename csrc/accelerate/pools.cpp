// Pooling. Stock's 1-D operators call its 2-D ones, except for max_pool1d.
#include <ATen/Context.h>
#include <ATen/ops/_adaptive_avg_pool2d.h>
#include <ATen/ops/_adaptive_avg_pool3d.h>
#include <ATen/ops/adaptive_max_pool2d.h>
#include <ATen/ops/adaptive_max_pool3d.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/avg_pool3d.h>
#include <ATen/ops/max_pool1d.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool3d.h>
#include <ATen/ops/max_pool3d_with_indices.h>
#include <ATen/ops/max_unpool2d.h>
#include <ATen/ops/max_unpool3d.h>
#include <ATen/ops/mean.h>

#include "accelerate/layout.h"
#include "accelerate/stand_in.h"
#include "accelerate/stock_window.h"
#include "autograd/adjoint_node.h"
#include "ops/dtypes.h"
#include "torch_ops/pool.h"

namespace torch_ops {
namespace {

bool is_float(const Tensor& input) {
  return kFloats.holds(input.scalar_type());
}

// Stock's 3-D averages either refuse 16-bit floats or add up in them.
bool is_averaged_alike(const Tensor& input, int64_t rank) {
  return is_float(input) && (rank < 3 || input.element_size() > 2);
}

Objection shape_difference(const Tensor& input, int64_t rank, bool stock_keeps_layout) {
  if ((input.dim() != rank + 1 && input.dim() != rank + 2) || input.numel() == 0)
    return objections::kArguments;
  if (!stock_keeps_layout) return nullptr;
  return picks_stocks_layout(input, rank) ? nullptr : objections::kStrides;
}

// Of stock's 3-D pools, only the max pool keeps channels last. On a GPU, nor do all the 2-D ones.
Objection resizing_difference(const Tensor& input, int64_t rank, c10::SymIntArrayRef output_size) {
  const auto is_positive = [](const SymInt& size) { return size.maybe_as_int() > 0; };
  if (std::ssize(output_size) != rank || !std::ranges::all_of(output_size, is_positive))
    return objections::kArguments;
  if (input.is_cuda() && !input.is_contiguous()) return objections::kStrides;
  return shape_difference(input, rank, /*stock_keeps_layout=*/rank == 2);
}

// For an operator that keeps channels last in 2-D only.
Tensor as_stock_reads(const Tensor& input, int64_t rank) {
  return rank == 3 ? input.contiguous() : input;
}

// Stock's gradient stays in the graph of the input, although it does not depend on it.
Tensor with_stocks_graph(Tensor result) {
  keep_gradient_in_graph(result);
  return result;
}

std::tuple<Tensor, Tensor> with_stocks_graph(std::tuple<Tensor, Tensor> results) {
  keep_gradient_in_graph(std::get<0>(results));
  return results;
}

template <int kRank, bool kWithIndices>
struct MaxPoolCall {
  const Tensor& input;
  at::IntArrayRef kernel, stride, padding, dilation;
  bool ceil_mode;

  StockWindow window() const { return {kRank, kernel, stride, padding, dilation, ceil_mode}; }

  std::string description() const {
    return c10::str("max_pool", kRank, kWithIndices ? "d_with_indices(" : "d(", window(), ")");
  }

  bool is_small() const { return input.numel() < 1024; }

  // For integers, stock has no kernel in 1-D or on a GPU, and a limit on the size in channels-last.
  Objection difference(bool) const {
    const bool takes_integers = kRank > 1 && input.is_cpu() && !is_channels_last(input);
    const bool is_integer = kOrderedDtypes.holds(input.scalar_type()) &&
                            c10::isIntegralType(input.scalar_type(), /*includeBool=*/false);
    if (!is_float(input) && !(is_integer && takes_integers)) return objections::kDtype;
    if (const Objection shape = shape_difference(input, kRank, /*stock_keeps_layout=*/true))
      return shape;
    return window().suits_both(input.sizes()) ? nullptr : objections::kArguments;
  }

  bool is_quicker(bool) const { return true; }

  auto run() const {
    if constexpr (kWithIndices) {
      return with_stocks_graph(max_pool_with_indices(input, window().ours()));
    } else {
      return with_stocks_graph(max_pool(input, window().ours()));
    }
  }
};

template <int kRank>
struct AvgPoolCall {
  const Tensor& input;
  at::IntArrayRef kernel, stride, padding;
  bool ceil_mode, count_include_pad;
  std::optional<int64_t> divisor_override;

  StockWindow window() const {
    static constexpr int64_t kUndilated[] = {1};
    return {kRank, kernel, stride, padding, kUndilated, ceil_mode};
  }

  std::string description() const { return c10::str("avg_pool", kRank, "d(", window(), ")"); }
  bool is_small() const { return input.numel() < 1024; }

  Objection difference(bool) const {
    if (!is_averaged_alike(input, kRank)) return objections::kDtype;
    if (const Objection shape = shape_difference(input, kRank, /*stock_keeps_layout=*/kRank == 2))
      return shape;
    // In 3-D, stock wants the window to fit without padding. It keeps a divisor in an int.
    const bool is_taken = window().suits_both(input.sizes()) &&
                          (kRank < 3 || window().fits_unpadded(input.sizes())) &&
                          std::in_range<int>(divisor_override.value_or(1));
    return is_taken ? nullptr : objections::kArguments;
  }

  bool is_quicker(bool) const { return true; }

  Tensor run() const {
    return with_stocks_graph(avg_pool(as_stock_reads(input, kRank), window().ours(),
                                      {count_include_pad, divisor_override}));
  }
};

template <int kRank>
struct AdaptiveMaxPoolCall {
  const Tensor& input;
  at::IntArrayRef output_size;

  std::string description() const {
    return c10::str("adaptive_max_pool", kRank, "d(", per_axis(output_size), ")");
  }

  bool is_small() const { return input.numel() < 1024; }

  Objection difference(bool) const {
    if (!is_float(input)) return objections::kDtype;
    if (std::ranges::any_of(output_size, [](int64_t size) { return size < 0; }))
      return objections::kArguments;
    return resizing_difference(input, kRank, c10::fromIntArrayRefKnownNonNegative(output_size));
  }

  bool is_quicker(bool) const { return true; }

  auto run() const {
    return with_stocks_graph(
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

  bool is_small() const { return input.numel() < 1024; }

  Objection difference(bool) const {
    if (!is_averaged_alike(input, kRank)) return objections::kDtype;
    return resizing_difference(input, kRank, output_size);
  }

  bool is_quicker(bool) const { return true; }

  Tensor run() const {
    return with_stocks_graph(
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
  bool is_small() const { return input.numel() < 1; }

  Objection difference(bool) const {
    if (!is_float(input)) return objections::kDtype;
    return shape_difference(input, rank(), /*stock_keeps_layout=*/false);
  }

  bool is_quicker(bool) const { return true; }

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

  bool is_small() const { return input.numel() < 1024; }

  Objection difference(bool) const {
    if (!input.is_cpu()) return objections::kWouldWait;
    if (!goes_straight_to_kernel(indices)) return objections::kNotPlain;
    if (!is_float(input) || indices.scalar_type() != at::kLong) return objections::kDtype;
    if (at::globalContext().deterministicAlgorithms()) return "stock reports it as nondeterministic";
    const auto is_positive = [](int64_t step) { return step > 0; };
    if (kRank == 3 &&
        (stride.size() != 3 || padding.size() != 3 || !std::ranges::all_of(stride, is_positive))) {
      return objections::kArguments;
    }
    return resizing_difference(input, kRank, output_size);
  }

  bool is_quicker(bool) const { return true; }

  Tensor run() const {
    return max_unpool(as_stock_reads(input, kRank), indices, C10_AS_INTARRAYREF_SLOW(output_size));
  }
};

}  // namespace

void stand_in_for_pools(torch::Library& aten) {
  namespace stock = at::_ops;
  stand_in<stock::max_pool1d, MaxPoolCall<1, /*kWithIndices=*/false>>(aten);
  stand_in<stock::max_pool2d, MaxPoolCall<2, /*kWithIndices=*/false>>(aten);
  stand_in<stock::max_pool3d, MaxPoolCall<3, /*kWithIndices=*/false>>(aten);
  stand_in<stock::max_pool2d_with_indices, MaxPoolCall<2, /*kWithIndices=*/true>>(aten);
  stand_in<stock::max_pool3d_with_indices, MaxPoolCall<3, /*kWithIndices=*/true>>(aten);
  stand_in<stock::avg_pool2d, AvgPoolCall<2>>(aten);
  stand_in<stock::avg_pool3d, AvgPoolCall<3>>(aten);
  stand_in<stock::adaptive_max_pool2d, AdaptiveMaxPoolCall<2>>(aten);
  stand_in<stock::adaptive_max_pool3d, AdaptiveMaxPoolCall<3>>(aten);
  stand_in<stock::_adaptive_avg_pool2d, AdaptiveAvgPoolCall<2>>(aten);
  stand_in<stock::_adaptive_avg_pool3d, AdaptiveAvgPoolCall<3>>(aten);
  stand_in<stock::mean_dim, GlobalAvgPoolCall, Takes::kernel>(aten);
  stand_in<stock::max_unpool2d, UnpoolCall<2>, Takes::kernel>(aten);
  stand_in<stock::max_unpool3d, UnpoolCall<3>, Takes::kernel>(aten);
}

}  // namespace torch_ops
