#include "ops/pool/window.h"

#include <c10/util/safe_numerics.h>

#include <algorithm>

#include "ops/layout.h"

namespace torch_ops {
namespace {

// Sizes, strides and extents stay below this, so that sums of a few of them cannot overflow.
constexpr int64_t kSizeLimit = int64_t{1} << 60;

void check_steps(std::string_view op, std::string_view name, c10::IntArrayRef values, size_t rank) {
  CHECK_ARGUMENT(op, values.empty() || values.size() == rank, name, " must be empty or have one ",
                 "value for each of kernel_size's ", rank, " axes, but got ", values);
  for (const int64_t value : values) {
    CHECK_ARGUMENT(op, value >= 1, name, " must be at least 1, but got ", values);
    CHECK_ARGUMENT(op, value < kSizeLimit, name, " must be below 2^60 to avoid overflow, but got ",
                   values);
  }
}

// The sum of (step * i + first) / divisor over i below `count`, modulo 2^64, in logarithmic time:
// it counts lattice points under a line, so the axes can swap roles as in Euclid's algorithm.
uint64_t sum_of_quotients(uint64_t count, uint64_t step, uint64_t first, uint64_t divisor) {
  const uint64_t pairs = count % 2 == 0 ? count / 2 * (count - 1) : (count - 1) / 2 * count;
  const uint64_t whole = pairs * (step / divisor) + count * (first / divisor);
  const uint64_t top = step % divisor * count + first % divisor;
  if (top < divisor) return whole;
  return whole + sum_of_quotients(top / divisor, divisor, top % divisor, step % divisor);
}

// For an input shorter than the dilation. Only a window that starts in the padding can step over
// it, and does so if its start modulo the dilation is `input` or more. Adding the difference
// `dilation - input` raises the quotient of just those starts.
bool every_window_holds_a_cell(const PoolAxis& axis) {
  const int64_t windows = std::min(axis.output, ceil_div(axis.pad_before, axis.stride));
  const int64_t start = round_up(axis.pad_before, axis.dilation) - axis.pad_before;
  return sum_of_quotients(windows, axis.stride, start, axis.dilation) ==
         sum_of_quotients(windows, axis.stride, start + axis.dilation - axis.input, axis.dilation);
}

}  // namespace

Window::Window(Arguments& arguments) : op_(arguments.op()) {
  const at::DimVector kernel_values = arguments.integers("kernel_size");
  const at::DimVector stride_values = arguments.integers("stride");
  const at::DimVector padding_values = arguments.integers("padding");
  const at::DimVector dilation_values = arguments.integers("dilation");
  const c10::IntArrayRef kernel = kernel_values;
  const c10::IntArrayRef stride = stride_values;
  const c10::IntArrayRef padding = padding_values;
  const c10::IntArrayRef dilation = dilation_values;
  const bool ceil_mode = arguments.flag("ceil_mode");
  const size_t mode =
      arguments.option("auto_pad", {"explicit", "valid", "same", "same_upper", "same_lower"});
  const bool is_explicit = mode == 0;
  padding_ = mode < 2 ? Padding::given : mode < 4 ? Padding::same_upper : Padding::same_lower;
  ceil_mode_ = ceil_mode && is_explicit;

  const size_t rank = kernel.size();
  CHECK_ARGUMENT(op_, rank >= 1 && rank <= kPoolAxes,
                 "kernel_size must have 1, 2 or 3 values, one for each spatial axis, but got ",
                 kernel);
  check_steps(op_, "kernel_size", kernel, rank);
  check_steps(op_, "stride", stride, rank);
  check_steps(op_, "dilation", dilation, rank);
  CHECK_ARGUMENT(op_, padding.empty() || padding.size() == rank || padding.size() == 2 * rank,
                 "padding must be empty or have one or two values for each of kernel_size's ", rank,
                 " axes, but got ", padding);
  for (const int64_t amount : padding) {
    CHECK_ARGUMENT(op_, amount >= 0, "padding must not be negative, but got ", padding);
    CHECK_ARGUMENT(op_, is_explicit || amount == 0, "padding must be zero unless auto_pad is ",
                   "\"explicit\", but got ", padding);
  }

  for (size_t i = 0; i < rank; ++i) {
    PoolAxis& axis = axes_.emplace_back();
    axis.kernel = kernel[i];
    axis.stride = stride.empty() ? kernel[i] : stride[i];
    axis.dilation = dilation.empty() ? 1 : dilation[i];
    if (!padding.empty()) {
      const bool two_sided = padding.size() > rank;
      axis.pad_before = padding[two_sided ? 2 * i : i];
      axis.pad_after = padding[two_sided ? 2 * i + 1 : i];
    }
    CHECK_ARGUMENT(op_, axis.kernel <= kMaxWindowCells / cells_, "kernel_size ", kernel,
                   " is too large: a window may have at most ", kMaxWindowCells,
                   " cells, or its offsets would overflow");
    cells_ *= axis.kernel;
    CHECK_ARGUMENT(op_, axis.kernel - 1 < kSizeLimit / axis.dilation, "kernel_size ", kernel,
                   " with dilation ", dilation, " must span less than 2^60 to avoid overflow");
    CHECK_ARGUMENT(op_, std::max(axis.pad_before, axis.pad_after) < axis.extent(), "padding ",
                   padding, " must be smaller than the window, which spans ", axis.extent(),
                   " on spatial axis ", i);
  }
}

void Window::read_divisor(Arguments& arguments) {
  count_padding_ =
      arguments["count_include_pad"].toOptional<bool>().value_or(padding_ == Padding::given);
  const auto divisor = arguments["divisor_override"].toOptional<int64_t>();
  CHECK_ARGUMENT(op_, divisor != 0, "divisor_override must not be 0");
  divisor_override_ = divisor.value_or(0);
}

bool Window::reads_channels_last(const Tensor& input) const {
  return input.dim() == rank() + 2 && is_channels_last(input);
}

void Window::check_rank(std::string_view name, c10::SymIntArrayRef shape) const {
  const auto dims = static_cast<int64_t>(shape.size());
  CHECK_ARGUMENT(op_, dims == rank() + 1 || dims == rank() + 2, name, " must have rank ",
                 rank() + 2, ", or ", rank() + 1, " without a batch axis, for a ", rank(),
                 "-D kernel_size, but has shape ", shape);
}

// Nothing here branches on `size`, so a traced program is not tied to its parity. Dividends are
// not negative, because eager division truncates while traced division floors.
SymInt Window::output_size(int64_t axis, const SymInt& size) const {
  const PoolAxis& window = axes_[axis];
  if (const auto known = size.maybe_as_int()) {
    CHECK_ARGUMENT(op_, *known >= 0 && *known < kSizeLimit, "the size of spatial axis ", axis,
                   " must be from 0 to 2^60 to avoid overflow, but is ", size);
  }
  if (padding_ != Padding::given) return (size + (window.stride - 1)) / window.stride;

  // How far past the input's last cell a window may start. Rounding up never starts one outside.
  int64_t overhang = window.pad_after - window.extent() + 1;
  if (ceil_mode_) overhang = std::min<int64_t>(overhang + window.stride - 1, 0);
  const SymInt starts = size + (window.pad_before + overhang);
  CHECK_ARGUMENT(op_, starts.sym_ge(1), "the window spans ", window.extent(), " on spatial axis ",
                 axis, " (kernel_size ", window.kernel, ", dilation ", window.dilation,
                 "), which is larger than the input's size ", size, " with padding (",
                 window.pad_before, ", ", window.pad_after, "), so the output would be empty");
  CHECK_ARGUMENT(op_, size.sym_ge(1), "the input's size on spatial axis ", axis,
                 " is 0, so its windows would hold only padding");
  return (starts + (window.stride - 1)) / window.stride;
}

Sizes Window::output_shape(c10::SymIntArrayRef input) const {
  check_rank("input", input);
  Sizes output(input.begin(), input.end());
  for (int64_t axis = 0; axis < rank(); ++axis) {
    const size_t dim = input.size() - rank() + axis;
    output[dim] = output_size(axis, input[dim]);

    const PoolAxis& window = axes_[axis];
    const bool pads = padding_ != Padding::given || window.pad_before > 0;
    if (pads && window.dilation > 1 && window.kernel > 1 && input[dim] < window.dilation) {
      const PoolAxis small = placed(axis, input[dim].guard_int(__FILE__, __LINE__),
                                    output[dim].guard_int(__FILE__, __LINE__));
      CHECK_ARGUMENT(op_, every_window_holds_a_cell(small), "with dilation ", window.dilation,
                     ", a window on spatial axis ", axis, " holds no real cell of the input, ",
                     "whose size is ", small.input, ": it reads only padding");
    }
  }
  return output;
}

Sizes Window::input_shape(std::string_view name, const Tensor& output,
                          c10::SymIntArrayRef spatial) const {
  const auto shape = output.sym_sizes();
  check_rank(name, shape);
  CHECK_ARGUMENT(op_, std::ssize(spatial) == rank(), "input_size must have ", rank(),
                 " values, but got ", spatial);
  Sizes input(shape.begin(), shape.end() - rank());
  input.append(spatial.begin(), spatial.end());
  check_shape(op_, name, output, output_shape(input));
  int64_t pixels = 1;
  for (const SymInt& size : spatial) {
    CHECK_ARGUMENT(op_, !c10::mul_overflows(pixels, size.maybe_as_int().value_or(1), &pixels),
                   "the product of input_size ", spatial, " overflows");
  }
  return input;
}

PoolAxis Window::placed(int64_t axis, int64_t input, int64_t output) const {
  PoolAxis result = axes_[axis];
  result.input = input;
  result.output = output;
  if (padding_ != Padding::given) {
    const int64_t total = greatest((output - 1) * result.stride + result.extent() - input, 0);
    result.pad_before = padding_ == Padding::same_upper ? total / 2 : total - total / 2;
    result.pad_after = total - result.pad_before;
  }
  // Values that cannot matter should not steer the choice of kernel.
  if (result.kernel == 1) result.dilation = 1;
  if (output == 1) result.stride = 1;
  return result;
}

PoolGeometry Window::geometry(c10::SymIntArrayRef input, c10::SymIntArrayRef output,
                              bool channels_last) const {
  const c10::IntArrayRef in = C10_AS_INTARRAYREF_SLOW(input);
  const c10::IntArrayRef out = C10_AS_INTARRAYREF_SLOW(output);
  const size_t leading = in.size() - rank();

  PoolGeometry result;
  result.count_padding = count_padding_;
  result.divisor_override = divisor_override_;
  result.channels = channels_last ? in[1] : 1;
  result.planes = channels_last ? in[0] : c10::multiply_integers(in.slice(0, leading));

  for (int64_t axis = 0; axis < rank(); ++axis) {
    result.axes[kPoolAxes - rank() + axis] = placed(axis, in[leading + axis], out[leading + axis]);
  }
  return result;
}

c10::SmallVector<Named, 12> window_arguments(const PoolWindow& window) {
  constexpr const char* kAutoPads[] = {"explicit", "valid", "same_upper", "same_lower"};
  return {{"kernel_size", window.kernel_size},
          {"stride", window.stride},
          {"padding", window.padding},
          {"dilation", window.dilation},
          {"ceil_mode", window.ceil_mode},
          {"auto_pad", kAutoPads[static_cast<int>(window.auto_pad)]}};
}

PoolGeometry simplified(PoolGeometry geometry) {
  auto& axes = geometry.axes;
  for (int moves = 1; moves < kPoolAxes && axes[kPoolAxes - 1].is_identity(); ++moves) {
    geometry.channels *= axes[kPoolAxes - 1].input;
    std::shift_right(std::begin(axes), std::end(axes), 1);
    axes[0] = {};
  }
  for (int a = 0; a < kPoolAxes - 1 && axes[a].is_identity(); ++a) {
    geometry.planes *= std::exchange(axes[a], {}).input;
  }
  return geometry;
}

}  // namespace torch_ops
