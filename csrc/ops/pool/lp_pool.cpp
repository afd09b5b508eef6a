// Lp pooling, composed so that no power overflows or underflows before the result would.
#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/aminmax.h>
#include <ATen/ops/where.h>

#include <cfloat>
#include <cmath>

#include "adapters/adapters.h"
#include "autograd/linear.h"
#include "ops/dtypes.h"
#include "ops/pool/pooling.h"
#include "ops/records.h"
#include "ops/unobserved.h"
#include "ops/untracked.h"
#include "torch_ops/index.h"

namespace torch_ops {
namespace {

// For x >= 0. At 0, where a fractional power has infinite derivatives, they are all 0.
Tensor power(const Tensor& x, double p) {
  if (p == std::floor(p)) return p == 1 ? x : x.pow(p);
  if (x.is_cpu() && goes_straight_to_kernel(x) &&
      (!wants_derivative(x) || x.numel() == 0 || x.detach().amin().item<double>() > 0)) {
    return x.pow(p);
  }
  const Tensor is_zero = x.eq(0);
  return at::where(is_zero, 0, at::where(is_zero, 1, x).pow(p));
}

Tensor magnitude_to_the(const Tensor& x, double p) {
  return power(std::fmod(p, 2) == 0 ? x : x.abs(), p);
}

// The least float32 is 2^-149, and float64 goes down to 2^-1022.
bool float64_holds_powers(at::ScalarType dtype, double p) {
  return p <= (dtype == at::kDouble ? 1 : 6);
}

// 0 to count - 1, as the same kind of tensor as `like`, which may be distributed.
Tensor counting(const Tensor& like, const SymInt& count) {
  return like.new_ones_symint({count}, at::kLong).cumsum(0) - 1;
}

// [windows][taps]: the positions of each window's real cells, and then -1 or the axis's size.
Tensor positions_of(const Tensor& like, const Window::Axis& axis, const SymInt& size,
                    const SymInt& windows) {
  const Tensor starts = (counting(like, windows) * axis.stride - axis.pad_before).unsqueeze(1);
  const Tensor firsts = at::where(starts.lt(0), starts.remainder(axis.dilation), starts);
  const SymInt taps = axis.kernel.min((size + (axis.dilation - 1)) / axis.dilation);
  const Tensor positions = firsts + counting(like, taps) * axis.dilation;
  return positions.masked_fill(positions.ge(starts + axis.extent()), -1);
}

// Gathers each window's cells, so that they can be divided by its largest magnitude.
Tensor scaled_norms(const Pooling& pooling, const Tensor& input, const Tensor& largest, double p) {
  const auto in_memory_order = [&](const Tensor& tensor) {
    return (pooling.channels_last ? tensor.movedim(1, -1) : tensor).to(at::kDouble);
  };
  const int64_t rank = pooling.window.rank();
  const int64_t leading = input.dim() - rank;
  Tensor cells = in_memory_order(input);
  const Tensor can_scale = largest.gt(0).logical_and(largest.lt(INFINITY));
  const Tensor scales = in_memory_order(at::where(can_scale, largest, 1));
  Tensor divisors = scales;
  at::DimVector tap_axes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const SymInt& size = pooling.input_shape[leading + axis];
    const SymInt& windows = pooling.output_shape[leading + axis];
    const int64_t gathered = leading - pooling.channels_last + 2 * axis;
    const Window::Axis placed = pooling.window.placed(axis, size, windows);
    cells = gather(cells, positions_of(input, placed, size, windows),
                   {.axis = gathered, .out_of_range = OutOfRange::zero});
    divisors = divisors.unsqueeze(gathered + 1);
    tap_axes.push_back(gathered + 1);
  }
  const Tensor norms = power(magnitude_to_the(cells / divisors, p).sum(tap_axes), 1 / p) * scales;
  return pooling.channels_last ? norms.movedim(-1, 1) : norms;
}

// An eager call on the CPU can see whether its powers were in range after all, as they nearly
// always are. A derivative takes further powers of the sums, so it needs more room.
template <class Pool, class Largest>
std::optional<Tensor> plain_norms(const Tensor& cells, double p, const Pool& sums_of,
                                  const Largest& largest_of) {
  if (!cells.is_cpu() || !goes_straight_to_kernel(cells) || cells.numel() == 0) return {};
  const at::ScalarType dtype = at::toOpMathType(cells.scalar_type());
  const int exponents = dtype == at::kFloat ? FLT_MAX_EXP : DBL_MAX_EXP;
  const double most = std::ldexp(1, wants_derivative(cells) ? exponents / 3 : exponents * 3 / 4);
  const Tensor sums = sums_of(cells.to(dtype));
  if (sums.numel() == 0) return {};
  const Tensor values = sums.detach();
  const auto [lowest, highest] = at::aminmax(values.as_strided({values.numel()}, {1}));
  if (!(highest.item<double>() <= most)) return {};
  if (lowest.item<double>() >= 1 / most) return sums.pow(1 / p);
  const Tensor has_underflowed = values.lt(1 / most).logical_and_(largest_of(cells.detach()));
  if (has_underflowed.any().item<bool>()) return {};
  return power(sums, 1 / p);
}

Results run_lp_pool(Arguments& arguments) {
  static const auto maximum = find_operator("max_pool");
  static const auto average = find_operator("avg_pool");
  const Tensor& input = arguments.data();
  const double p = arguments["p"].toDouble();
  CHECK_ARGUMENT(arguments.op(), p > 0, "p, the norm_type, must be positive or inf, but got ", p);
  TORCH_CHECK_TYPE(!input.is_mkldnn(), arguments.op(), kNoMkldnn);
  const Window window(arguments);
  const auto pooling = Pooling::of_input(window, input);
  const auto largest = [&](const Tensor& x) { return arguments.forward(maximum, x.abs())[0]; };
  const auto sums = [&](const Tensor& x) {
    return arguments.forward(average, magnitude_to_the(x, p), {{"divisor_override", 1}})[0];
  };

  // Dense, so that the elementwise steps keep the layout.
  const Tensor cells = with_layout(input, pooling.channels_last);
  const auto norms = [&] {
    if (std::isinf(p)) return largest(cells);
    // Even for an empty batch, scaled_norms would list every window.
    if (p == 1 || TORCH_STATICALLY_KNOWN_TRUE(cells.sym_numel().sym_eq(0))) return sums(cells);
    if (auto plain = plain_norms(cells, p, sums, largest)) return *plain;
    return float64_holds_powers(input.scalar_type(), p)
               ? power(sums(cells.to(at::kDouble)), 1 / p)
               : scaled_norms(pooling, cells, largest(cells.detach()), p);
  };
  return {untracked(with_layout(norms().to(input.scalar_type()), pooling.channels_last))};
}

}  // namespace

Records lp_pool_records() {
  return {{.schema = c10::str("lp_pool(Tensor input, float p, ", kWindowSchema, ") -> Tensor"),
           .run = run_lp_pool,
           .dtypes = kFloats,
           .split = Split::planes,
           .derivative = Composite{},
           .layout_of = "input"}};
}

Tensor lp_pool(const Tensor& input, double p, const PoolWindow& window) {
  static const auto op = find_operator("lp_pool");
  auto named = window_arguments(window);
  named.push_back({"p", p});
  return call(op, input, named)[0];
}

}  // namespace torch_ops
