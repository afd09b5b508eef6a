#include "ops/pool/window.h"

#include <c10/util/safe_numerics.h>

#include <algorithm>

namespace torch_ops {
namespace {

// Sizes, strides and extents stay below this, so that sums of a few of them cannot overflow.
constexpr int64_t kSizeLimit = int64_t{1} << 60;

// A symbolic size passes every check, as the value that is given for it does.
int64_t known_or(const SymInt& size, int64_t stand_in) {
  return size.maybe_as_int().value_or(stand_in);
}

void check_steps(std::string_view op, std::string_view name, c10::SymIntArrayRef values,
                 size_t rank) {
  CHECK_ARGUMENT(op, values.empty() || values.size() == rank, name,
                 " must be empty or have one value for each of kernel_size's ", rank,
                 " axes, but got ", values);
  for (const SymInt& value : values) {
    CHECK_ARGUMENT(op, known_or(value, 1) >= 1, name, " must be at least 1, but got ", values);
    CHECK_ARGUMENT(op, known_or(value, 1) < kSizeLimit, name,
                   " must be below 2^60 to avoid overflow, but got ", values);
  }
}

void check_axis_count(std::string_view op, std::string_view name, c10::SymIntArrayRef values) {
  CHECK_ARGUMENT(op, !values.empty() && values.size() <= kPoolAxes, name,
                 " must have 1, 2 or 3 values, one for each spatial axis, but got ", values);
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

Sizes read_output_size(Arguments& arguments) {
  Sizes sizes = arguments.sizes("output_size");
  check_axis_count(arguments.op(), "output_size", sizes);
  for (const SymInt& size : sizes) {
    CHECK_ARGUMENT(arguments.op(), known_or(size, 0) >= 0 && known_or(size, 0) < kSizeLimit,
                   "output_size must be from 0 to 2^60, but got ", c10::SymIntArrayRef(sizes));
  }
  return sizes;
}

void check_pooled_rank(std::string_view op, std::string_view name, c10::SymIntArrayRef shape,
                       int64_t rank, std::string_view ranked_by) {
  const auto dims = std::ssize(shape);
  CHECK_ARGUMENT(op, dims == rank + 1 || dims == rank + 2, name, " must have rank ", rank + 2,
                 ", or ", rank + 1, " without a batch axis, for a ", rank, "-D ", ranked_by,
                 ", but has shape ", shape);
}

Window::Window(Arguments& arguments) : op_(arguments.op()) {
  if (is_adaptive(arguments)) {
    adaptive_sizes_ = read_output_size(arguments);
    rank_ = std::ssize(adaptive_sizes_);
  } else {
    read_fixed(arguments);
  }
}

void Window::read_fixed(Arguments& arguments) {
  const Sizes lists[] = {arguments.sizes("kernel_size"), arguments.sizes("stride"),
                         arguments.sizes("padding"), arguments.sizes("dilation")};
  const c10::SymIntArrayRef kernel = lists[0], stride = lists[1], padding = lists[2],
                            dilation = lists[3];
  const bool ceil_mode = arguments.flag("ceil_mode");
  const size_t mode =
      arguments.option("auto_pad", {"explicit", "valid", "same", "same_upper", "same_lower"});
  constexpr Kind kKinds[] = {Kind::given_padding, Kind::given_padding, Kind::same_upper,
                             Kind::same_upper, Kind::same_lower};
  const bool is_explicit = mode == 0;
  kind_ = kKinds[mode];
  ceil_mode_ = ceil_mode && is_explicit;

  const size_t rank = kernel.size();
  check_axis_count(op_, "kernel_size", kernel);
  rank_ = std::ssize(kernel);
  check_steps(op_, "kernel_size", kernel, rank);
  check_steps(op_, "stride", stride, rank);
  check_steps(op_, "dilation", dilation, rank);
  CHECK_ARGUMENT(op_, padding.empty() || padding.size() == rank || padding.size() == 2 * rank,
                 "padding must be empty or have one or two values for each of kernel_size's ", rank,
                 " axes, but got ", padding);
  for (const SymInt& amount : padding) {
    CHECK_ARGUMENT(op_, known_or(amount, 0) >= 0, "padding must not be negative, but got ",
                   padding);
    CHECK_ARGUMENT(op_, is_explicit || known_or(amount, 0) == 0,
                   "padding must be zero unless auto_pad is \"explicit\", but got ", padding);
  }

  int64_t cells = 1;
  for (size_t i = 0; i < rank; ++i) {
    Axis& axis = axes_[i];
    axis.kernel = kernel[i];
    axis.stride = stride.empty() ? kernel[i] : stride[i];
    axis.dilation = dilation.empty() ? 1 : dilation[i].guard_int(__FILE__, __LINE__);
    if (!padding.empty()) {
      const bool two_sided = padding.size() > rank;
      axis.pad_before = padding[two_sided ? 2 * i : i];
      axis.pad_after = padding[two_sided ? 2 * i + 1 : i];
    }
    const int64_t taps = known_or(axis.kernel, 1);
    CHECK_ARGUMENT(op_, taps <= kMaxWindowCells / cells, "kernel_size ", kernel,
                   " is too large: a window may have at most ", kMaxWindowCells,
                   " cells, or its offsets would overflow");
    cells *= taps;
    CHECK_ARGUMENT(op_, taps - 1 < kSizeLimit / axis.dilation, "kernel_size ", kernel,
                   " with dilation ", dilation, " must span less than 2^60 to avoid overflow");
    const int64_t most_padding =
        greatest(known_or(axis.pad_before, 0), known_or(axis.pad_after, 0));
    CHECK_ARGUMENT(op_, most_padding < known_or(axis.extent(), kSizeLimit), "padding ", padding,
                   " must be smaller than the window, which spans ", axis.extent(),
                   " on spatial axis ", i);
  }
}

void Window::read_divisor(Arguments& arguments) {
  if (kind_ == Kind::adaptive) return;
  count_padding_ =
      arguments["count_include_pad"].toOptional<bool>().value_or(kind_ == Kind::given_padding);
  std::optional<int64_t> divisor;
  if (const IValue& given = arguments["divisor_override"]; !given.isNone())
    divisor = given.toSymInt().guard_int(__FILE__, __LINE__);
  CHECK_ARGUMENT(op_, divisor != 0, "divisor_override must not be 0");
  divisor_override_ = divisor.value_or(0);
}

SymInt Window::adaptive_output_size(int64_t axis, const SymInt& size) const {
  const SymInt& output = adaptive_sizes_[axis];
  const int64_t cells = known_or(size, 1), windows = known_or(output, 0);
  CHECK_ARGUMENT(op_, cells > 0 || windows == 0, "the input's size on spatial axis ", axis,
                 " is 0, so output_size must be 0 there, but is ", output);
  CHECK_ARGUMENT(op_, windows == 0 || cells < kSizeLimit / windows, "on spatial axis ", axis,
                 ", the input's size ", size, " times output_size ", output,
                 " must be below 2^60 to avoid overflow");
  return output;
}

// Nothing here branches on `size`, so a traced program is not tied to its parity. Dividends are
// not negative, because eager division truncates while traced division floors.
SymInt Window::output_size(int64_t axis, const SymInt& size) const {
  CHECK_ARGUMENT(op_, known_or(size, 0) >= 0 && known_or(size, 0) < kSizeLimit,
                 "the size of spatial axis ", axis,
                 " must be from 0 to 2^60 to avoid overflow, but is ", size);
  if (kind_ == Kind::adaptive) return adaptive_output_size(axis, size);
  const Axis& window = axes_[axis];
  if (kind_ != Kind::given_padding) {
    const bool is_one_step = TORCH_STATICALLY_KNOWN_TRUE(size.sym_eq(window.stride));
    return is_one_step ? SymInt(1) : (size + (window.stride - 1)) / window.stride;
  }

  // How far past the input's last cell a window may start. Rounding up never starts one outside.
  SymInt overhang = window.pad_after - window.extent() + 1;
  if (ceil_mode_) overhang = (overhang + window.stride - 1).min(0);
  const SymInt starts = size + (window.pad_before + overhang);
  const bool is_left_to_run_time = overhang.is_symbolic() && starts.is_symbolic();
  CHECK_ARGUMENT(op_, is_left_to_run_time || holds(starts.sym_ge(1)), "the window spans ",
                 window.extent(), " on spatial axis ", axis, " (kernel_size ", window.kernel,
                 ", dilation ", window.dilation, "), which is larger than the input's size ", size,
                 " with padding (", window.pad_before, ", ", window.pad_after,
                 "), so the output would be empty");
  CHECK_ARGUMENT(op_, size.sym_ge(1), "the input's size on spatial axis ", axis,
                 " is 0, so its windows would hold only padding");
  return (starts + (window.stride - 1)) / window.stride;
}

Sizes Window::output_shape(c10::SymIntArrayRef input) const {
  check_pooled_rank(op_, "input", input, rank(), ranked_by());
  Sizes output(input.begin(), input.end());
  for (int64_t axis = 0; axis < rank(); ++axis) {
    const size_t dim = input.size() - rank() + axis;
    output[dim] = output_size(axis, input[dim]);

    const Axis& window = axes_[axis];
    if (window.dilation > 1 && known_or(window.kernel, 1) > 1 &&
        (kind_ != Kind::given_padding || known_or(window.pad_before, 0) > 0) &&
        input[dim] < window.dilation) {
      const PoolAxis small = concrete(axis, input[dim].guard_int(__FILE__, __LINE__),
                                      output[dim].guard_int(__FILE__, __LINE__));
      CHECK_ARGUMENT(op_, every_window_holds_a_cell(small), "with dilation ", window.dilation,
                     ", a window on spatial axis ", axis,
                     " holds no real cell of the input, whose size is ", small.input,
                     ": it reads only padding");
    }
  }
  CHECK_ARGUMENT(op_, kind_ != Kind::adaptive || cells(input).value_or(0) <= kMaxWindowCells,
                 "output_size ", c10::SymIntArrayRef(adaptive_sizes_),
                 " is too small for an input of shape ", input, ": a window may have at most ",
                 kMaxWindowCells, " cells");
  return output;
}

Sizes Window::input_shape(std::string_view name, const Tensor& output,
                          c10::SymIntArrayRef spatial) const {
  const auto shape = output.sym_sizes();
  check_pooled_rank(op_, name, shape, rank(), ranked_by());
  CHECK_ARGUMENT(op_, std::ssize(spatial) == rank(), "input_size must have ", rank(),
                 " values, but got ", spatial);
  Sizes input(shape.begin(), shape.end() - rank());
  input.append(spatial.begin(), spatial.end());
  check_shape(op_, name, output, output_shape(input));
  int64_t pixels = 1;
  for (const SymInt& size : spatial) {
    CHECK_ARGUMENT(op_, !c10::mul_overflows(pixels, known_or(size, 1), &pixels),
                   "the product of input_size ", spatial, " overflows");
  }
  return input;
}

std::optional<int64_t> Window::cells(c10::SymIntArrayRef input) const {
  int64_t product = 1;
  for (int64_t axis = 0; axis < rank(); ++axis) {
    std::optional<int64_t> taps = axes_[axis].kernel.maybe_as_int();
    if (kind_ == Kind::adaptive) {
      const auto size = input[input.size() - rank() + axis].maybe_as_int();
      const auto windows = adaptive_sizes_[axis].maybe_as_int();
      if (!size || !windows) return {};
      taps = *windows == 0 ? 0 : adaptive_axis(*size, *windows).kernel;
    }
    if (!taps) return {};
    if (c10::mul_overflows(product, *taps, &product)) return INT64_MAX;
  }
  return product;
}

Window::Axis Window::placed(int64_t axis, const SymInt& input, const SymInt& output) const {
  Axis result = axes_[axis];
  if (kind_ != Kind::given_padding) {
    const SymInt total = ((output - 1) * result.stride + result.extent() - input).max(0);
    result.pad_before = (total + (kind_ == Kind::same_lower ? 1 : 0)) / 2;
    result.pad_after = total - result.pad_before;
  }
  return result;
}

PoolAxis Window::concrete(int64_t axis, int64_t input, int64_t output) const {
  if (kind_ == Kind::adaptive) return adaptive_axis(input, output);
  const Axis window = placed(axis, input, output);
  const auto value = [](const SymInt& size) { return size.guard_int(__FILE__, __LINE__); };
  // Values that cannot matter should not steer the choice of kernel.
  return {.input = input,
          .output = output,
          .kernel = value(window.kernel),
          .stride = output == 1 ? 1 : value(window.stride),
          .dilation = window.kernel == 1 ? 1 : window.dilation,
          .pad_before = value(window.pad_before),
          .pad_after = value(window.pad_after)};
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
    const int64_t cells = in[leading + axis], windows = out[leading + axis];
    result.axes[kPoolAxes - rank() + axis] = concrete(axis, cells, windows);
    result.is_adaptive |= kind_ == Kind::adaptive && cells % windows != 0;
  }
  return result;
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
