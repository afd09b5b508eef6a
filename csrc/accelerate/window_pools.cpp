// Max and average pooling. Stock's 1-D operators call its 2-D ones, except for max_pool1d.
#include <ATen/ops/avg_pool1d.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/avg_pool3d.h>
#include <ATen/ops/max_pool1d.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool3d.h>
#include <ATen/ops/max_pool3d_with_indices.h>

#include "accelerate/stock_pool.h"

namespace torch_ops {
namespace {

Objection window_difference(const Tensor& input, const StockWindow& window, bool differentiates) {
  if (!window.is_well_formed(input.dim()) || window.may_miss_the_input(input.sym_sizes()))
    return objections::kArguments;
  return differentiates ? gradient_difference(input, window.most_windows_per_cell()) : nullptr;
}

Objection gpu_window_slowness(const Tensor& input, const StockWindow& window,
                              bool takes_two_launches) {
  // Stock gives each window to one thread, which is slow for a long one however few there are.
  if (!window.is_well_formed(input.dim()) || window.cells() >= (takes_two_launches ? 1024 : 256))
    return nullptr;
  const double density = window.reads_per_element(input.sizes());
  if (density < 0.5 && !is_deterministic_on_gpu(input)) return objections::kSlower;
  return gpu_pool_slowness(input, static_cast<double>(input.numel()) * density, takes_two_launches);
}

// Padding cuts a window short and leaves its lanes idle. That shows if windows are few and apart.
bool is_mostly_cut(const Tensor& input, const StockWindow& window) {
  for (int a = 0; a < window.rank; ++a) {
    const StockWindow::Axis axis = window.axis(a);
    const bool are_apart = axis.stride >= greatest(axis.kernel, 3);
    const bool is_too_wide = axis.kernel >= input.size(a - window.rank) && axis.stride > 1;
    if (axis.padding > 0 && (are_apart || (is_too_wide && a + 1 == window.rank))) return true;
  }
  return false;
}

bool leaves_lanes_idle(const Tensor& input, const StockWindow& window, bool averages) {
  if (is_mostly_cut(input, window)) return true;
  const double density = window.reads_per_element(input.sizes());
  const StockWindow::Axis width = window.axis(window.rank - 1);
  // Our kernels share no work between windows this long, and stock's run along the channels too.
  if (width.kernel > 128 && density > 1 && has_channels_innermost(input, window.rank)) return true;
  if (density >= 8) return false;
  const bool is_short_line =
      width.stride > 4 && window.cells() <= std::min(width.kernel, averages ? 64 : 16);
  const bool is_thin_in_64_bits =
      input.element_size() == 8 && (window.cells() == 1 || window.cells() > 27 || density < 0.5);
  return is_short_line || is_thin_in_64_bits ||
         has_odd_windows(input, window.counts(input.sizes()), /*lines_are_odd=*/averages);
}

bool has_contiguous_strides(const Tensor& line) {
  return line.is_contiguous() && line.sym_stride(-1) == 1 &&
         line.sym_stride(-2) == line.sym_size(-1);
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

  bool is_tiny() const { return has_fewer_elements(input, 2048); }
  Objection slowness(bool differentiates) const {
    if (!window().is_well_formed(input.dim())) return nullptr;
    const double density = window().reads_per_element(input.sizes());
    const double reads = input.numel() * density;
    // The gradient of windows that skip most cells is mostly zeros, which stock writes as quickly.
    const bool is_mostly_zeros = (differentiates || kWithIndices) && density < 0.5;
    if (is_mostly_zeros || leaves_lanes_idle(input, window(), /*averages=*/false))
      return objections::kSlower;
    if (kWithIndices) {
      // Stock finds indices a vector of channels at a time, and we have to work them out. For
      // integers, we need wider lanes to do so.
      const bool has_channels = has_channels_innermost(input, kRank);
      if ((has_channels && window().cells() < 8) || !is_float(input)) return objections::kSlower;
      return unless_at_least(reads, has_channels || input.size(-1) < 16 ? 1 << 17 : 1 << 15);
    }
    if (kRank > 1 || differentiates) return unless_at_least(reads, 1 << 14);
    // Stock has a vector kernel for just this case.
    const StockWindow::Axis width = window().axis(0);
    const bool is_sparse = width.kernel == 1 || (width.kernel < 16 && width.stride > 2);
    const bool has_short_runs = width.stride == 1 && input.size(-1) < 256;
    return (is_sparse || has_short_runs) && input.element_size() > 2
               ? objections::kSlower
               : unless_at_least(reads, 1 << 16);
  }

  Objection gpu_slowness(bool differentiates) const {
    return gpu_window_slowness(input, window(), kWithIndices || differentiates);
  }

  Objection difference(bool differentiates) const {
    if (!kOrderedDtypes.holds(input.scalar_type())) return objections::kDtype;
    if (const Objection shape = shape_difference(input, kRank, /*stock_keeps_layout=*/true))
      return shape;
    // For other strides, stock's layout in 1-D depends on whether a gradient is wanted.
    if (kRank == 1 && !has_contiguous_strides(input)) return objections::kStrides;
    return window_difference(input, window(), differentiates);
  }

  // For integers, stock has no kernel in 1-D or on a GPU, and a limit on the size in channels-last.
  Objection refusal() const {
    const bool takes_integers = kRank > 1 && input.is_cpu() && !is_channels_last(input);
    const bool is_integer = find_element(input.scalar_type()) &&
                            c10::isIntegralType(input.scalar_type(), /*includeBool=*/false);
    if (!is_float(input) && !(is_integer && takes_integers)) return objections::kDtype;
    return window().pads_at_most_half() ? nullptr : objections::kArguments;
  }

  auto run() const {
    if constexpr (kWithIndices) {
      return with_stock_derivative(max_pool_with_indices(input, window().ours()));
    } else {
      return with_stock_derivative(max_pool(input, window().ours()));
    }
  }
};

template <int kRank>
struct AvgPoolCall {
  const Tensor& input;
  at::IntArrayRef kernel, stride, padding;
  bool ceil_mode, count_include_pad;
  std::optional<int64_t> divisor_override = {};

  StockWindow window() const {
    static constexpr int64_t kUndilated[] = {1};
    return {kRank, kernel, stride, padding, kUndilated, ceil_mode};
  }

  std::string description() const {
    return c10::str("avg_pool", kRank, "d(", window(), count_include_pad ? "" : ", real cells",
                    divisor_override ? c10::str(", divisor=", *divisor_override) : "", ")");
  }

  bool is_tiny() const { return has_fewer_elements(input, 4096); }
  Objection slowness(bool differentiates) const {
    if (!window().is_well_formed(input.dim())) return nullptr;
    const double density = window().reads_per_element(input.sizes());
    if (const Objection size = unless_at_least(input.numel() * density, 1 << 16)) return size;
    // We would read cells that no window wants. Networks do subsample with windows of one cell,
    // for each of which stock has a whole loop.
    const bool is_sparse = density < (window().cells() == 1 ? 0.2 : differentiates ? 0.7 : 0.5);
    // Long strides deal a small volume into more phases than its rows can fill.
    const bool has_many_phases = kRank == 3 && density < 8 && input.size(-1) < 64 &&
                                 std::ranges::min(window().counts(input.sizes())) > 1 &&
                                 window().axis(0).stride > 2;
    return is_sparse || has_many_phases || leaves_lanes_idle(input, window(), /*averages=*/true)
               ? objections::kSlower
               : nullptr;
  }

  Objection gpu_slowness(bool differentiates) const {
    return gpu_window_slowness(input, window(), differentiates);
  }

  Objection difference(bool differentiates) const {
    if (!is_float(input) || (is_narrow_volume() && input.is_cuda())) return objections::kDtype;
    if (const Objection shape = shape_difference(input, kRank, /*stock_keeps_layout=*/kRank < 3))
      return shape;
    // Stock keeps a divisor in an int.
    if (!std::in_range<int>(divisor_override.value_or(1))) return objections::kArguments;
    return window_difference(input, window(), differentiates);
  }

  // In 3-D, stock wants the window to fit without padding.
  Objection refusal() const {
    if (is_narrow_volume()) return objections::kDtype;
    const bool fits = kRank < 3 || window().fits_unpadded(input.sizes());
    return fits && window().pads_at_most_half() ? nullptr : objections::kArguments;
  }

  // Stock refuses these on the CPU, and adds them up in 16 bits on a GPU.
  bool is_narrow_volume() const { return kRank == 3 && input.element_size() == 2; }

  Tensor run() const {
    return with_stock_derivative(avg_pool(as_stock_reads(input, kRank), window().ours(),
                                          {count_include_pad, divisor_override}));
  }
};

}  // namespace

StandInRecords window_pool_stand_ins() {
  namespace stock = at::_ops;
  return {
      stand_in<stock::max_pool1d, MaxPoolCall<1, /*kWithIndices=*/false>>(),
      stand_in<stock::max_pool2d, MaxPoolCall<2, /*kWithIndices=*/false>>(),
      stand_in<stock::max_pool3d, MaxPoolCall<3, /*kWithIndices=*/false>>(),
      stand_in<stock::max_pool2d_with_indices, MaxPoolCall<2, /*kWithIndices=*/true>>(),
      stand_in<stock::max_pool3d_with_indices, MaxPoolCall<3, /*kWithIndices=*/true>>(),
      {.define_question = Question<stock::avg_pool1d, AvgPoolCall<1>>::define},
      stand_in<stock::avg_pool2d, AvgPoolCall<2>>(),
      stand_in<stock::avg_pool3d, AvgPoolCall<3>>(),
  };
}

}  // namespace torch_ops
