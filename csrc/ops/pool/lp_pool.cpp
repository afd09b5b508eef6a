// Lp pooling, composed so that no power overflows or underflows before the result would.
#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/aminmax.h>
#include <ATen/ops/broadcast_tensors.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/stack.h>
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

// On a CPU, at::pow rounds whole vectors in one way and the ends of a thread's share in another. It
// takes every element of a strided tensor in the second way.
Tensor repeatable_power(const Tensor& x, double p) {
  if (p == 1) return x;
  if (p == 0.5) return x.sqrt();
  if (p == 2 || p == 3 || !x.is_cpu()) return x.pow(p);  // it multiplies out those two
  const bool channels_last = is_channels_last(x);
  const Tensor ordered = channels_last ? x.movedim(1, -1) : x;
  const Tensor powers = at::stack({ordered, ordered.detach()}, -1).select(-1, 0).pow(p);
  return channels_last ? powers.movedim(-1, 1) : powers;
}

// For x >= 0. At 0, where a fractional power has infinite derivatives, they are all 0.
Tensor power(const Tensor& x, double p) {
  if (p == std::floor(p)) {
    // Squares are far quicker than a general power. Each adds a rounding.
    constexpr double kMostSquared = 64;
    if (p <= 3 || p > kMostSquared) return repeatable_power(x, p);
    return std::fmod(p, 2) == 0 ? power(x, p / 2).square() : power(x, p - 1) * x;
  }
  if (x.is_cpu() && goes_straight_to_kernel(x) &&
      (!wants_derivative(x) || x.numel() == 0 || x.detach().amin().item<double>() > 0)) {
    return repeatable_power(x, p);
  }
  const Tensor is_zero = x.eq(0);
  return at::where(is_zero, 0, repeatable_power(at::where(is_zero, 1, x), p));
}

Tensor magnitude_to_the(const Tensor& x, double p) {
  return power(std::fmod(p, 2) == 0 ? x : x.abs(), p);
}

// Cuts the magnitudes of a dtype into *bands*, within each of which float64 holds the powers. Band
// 0 reaches `width` powers of two to both sides of 1, and each other band that much further out.
struct Bands {
  double width, outermost;

  Bands(at::ScalarType dtype, double p) : width(900 / std::max(p, 1.0)) {
    const double reach = dtype == at::kDouble ? 1075 : dtype == at::kHalf ? 25 : 150;
    outermost = std::ceil(reach / width) - 1;
  }

  double count() const { return 2 * outermost + 1; }
  double bottom(double band) const { return std::exp2((band > 0 ? band : band - 1) * width); }
  double top(double band) const { return std::min(bottom(band + 1), DBL_MAX); }

  // Its edge nearest to 1, which keeps the gradients of the sums in range too.
  double scale(double band) const {
    return std::clamp(std::exp2(std::round(band * width)), DBL_TRUE_MIN, DBL_MAX);
  }
};

// Pools once for each band, leaving out the cells that are too large for it. A window takes the sum
// from the band of its largest magnitude. The tensors are float64.
template <class Pool>
Tensor banded_norms(const Tensor& cells, const Tensor& largest, double p, const Bands& bands,
                    const Pool& sums_of) {
  const Tensor sizes = cells.detach().abs(), peaks = largest.detach();
  Tensor sums = at::ones_like(peaks);  // as shares of the largest cell's power
  for (int64_t number = 0; number < static_cast<int64_t>(bands.count()); ++number) {
    const double band = static_cast<double>(number) - bands.outermost, top = bands.top(band);
    const Tensor scale = peaks.new_full({}, bands.scale(band));  // whose reciprocal may overflow
    const Tensor is_own = peaks.gt(bands.bottom(band)).logical_and(peaks.le(top));
    if (cells.is_cpu() && goes_straight_to_kernel(cells) && !is_own.any().item<bool>()) continue;
    const Tensor powers = magnitude_to_the(at::where(sizes.le(top), cells, 0) / scale, p);
    const Tensor units = power(at::where(is_own, peaks / scale, 1), p);
    sums = at::where(is_own, sums_of(powers) / units, sums);
  }
  const Tensor is_finite = peaks.lt(INFINITY);
  return at::where(is_finite, repeatable_power(sums, 1 / p) * at::where(is_finite, peaks, 0),
                   largest);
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
  const int64_t rank = pooling.window.rank();
  const int64_t leading = input.dim() - rank;
  const Tensor can_scale = largest.gt(0).logical_and(largest.lt(INFINITY));
  const Tensor scales = at::where(can_scale, largest, 1);
  Tensor cells = input, divisors = scales;
  Sizes taps;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const SymInt& size = pooling.input_shape[leading + axis];
    const SymInt& windows = pooling.output_shape[leading + axis];
    const Window::Axis placed = pooling.window.placed(axis, size, windows);
    const Tensor positions = positions_of(input, placed, size, windows);
    cells =
        gather(cells, positions, {.axis = leading + 2 * axis, .out_of_range = OutOfRange::zero});
    divisors = divisors.unsqueeze(leading + 2 * axis + 1);
    taps.push_back(positions.sym_size(1));
  }
  Tensor powers = magnitude_to_the(cells / divisors, p);
  for (int64_t axis = leading; axis < leading + rank; ++axis)
    powers = powers.flatten(axis, axis + 1);
  // Unlike at::sum, it adds in one order on any number of threads.
  static const auto average = find_operator("avg_pool");
  const Tensor sums = call(
      average, powers, {{"kernel_size", c10::SymIntArrayRef(taps)}, {"divisor_override", 1}})[0];
  return power(sums, 1 / p) * scales;
}

// How many windows may hold one cell, or an estimate if their sizes are symbolic.
double overlap(const Pooling& pooling) {
  double windows = 1;
  for (int64_t axis = -pooling.window.rank(); axis < 0; ++axis) {
    const Window::Axis placed =
        pooling.window.placed(axis + pooling.window.rank(), pooling.input_shape.end()[axis],
                              pooling.output_shape.end()[axis]);
    windows *= static_cast<double>(placed.kernel.maybe_as_int().value_or(1)) /
               static_cast<double>(placed.stride.maybe_as_int().value_or(1));
  }
  return windows;
}

// The norms of some windows, each of which is a row of `places`, as a pool of their cells alone.
Tensor norms_at(const Pooling& pooling, const Tensor& input, const Tensor& places, double p) {
  const int64_t rank = pooling.window.rank(), leading = input.dim() - rank;
  std::vector<Tensor> coordinates;
  at::DimVector taps;
  for (int64_t axis = 0; axis < input.dim(); ++axis) {
    Tensor along = places.select(1, axis);
    at::DimVector shape(2 + rank, 1);
    shape[0] = places.size(0);
    if (axis >= leading) {
      const SymInt &size = pooling.input_shape[axis], &windows = pooling.output_shape[axis];
      const Window::Axis placed = pooling.window.placed(axis - leading, size, windows);
      along = gather(positions_of(input, placed, size, windows), along);
      taps.push_back(shape[2 + axis - leading] = along.size(1));
    }
    coordinates.push_back(along.reshape(shape));
  }
  const Tensor cells = gather_nd(input, at::stack(at::broadcast_tensors(coordinates), -1),
                                 {.out_of_range = OutOfRange::zero});
  return lp_pool(cells.to(at::kDouble), p, {.kernel_size = {taps.begin(), taps.end()}}).flatten();
}

// An eager call on the CPU can see whether its powers were in range after all, as they nearly
// always are. A derivative takes further powers of the sums, so it needs more room.
template <class Pool, class Largest>
std::optional<Tensor> plain_norms(const Pooling& pooling, const Tensor& cells, double p,
                                  const Pool& sums_of, const Largest& largest_of) {
  if (!cells.is_cpu() || !goes_straight_to_kernel(cells) || cells.numel() == 0) return {};
  const at::ScalarType dtype = at::toOpMathType(cells.scalar_type());
  const int exponents = dtype == at::kFloat ? FLT_MAX_EXP : DBL_MAX_EXP;
  const double most = std::ldexp(1, wants_derivative(cells) ? exponents / 3 : exponents * 3 / 4);
  Tensor powers = magnitude_to_the(cells.to(dtype), p);
  // A cell that no window reads shows in no sum, but would get a gradient of zero times infinity.
  if (wants_derivative(cells) && !(powers.detach().amax().template item<double>() <= most))
    return {};
  const Tensor sums = sums_of(std::exchange(powers, {}));
  if (sums.numel() == 0) return {};
  const Tensor values = sums.detach();
  const auto [lowest, highest] = at::aminmax(values.as_strided({values.numel()}, {1}));
  if (!(highest.item<double>() <= most)) return {};
  if (lowest.item<double>() >= 1 / most) return repeatable_power(sums, 1 / p);

  // After a ReLU, a few windows hold only zeros and something tiny.
  const Tensor is_small = values.lt(1 / most);
  const Tensor has_underflowed = is_small.logical_and(largest_of(cells.detach()));
  const int64_t count = has_underflowed.count_nonzero().item<int64_t>();
  const int64_t coordinates = pooling.window.cells(pooling.input_shape).value_or(1) * cells.dim();
  if (count > cells.numel() / coordinates / 4) return {};
  Tensor norms = at::where(is_small, 0, repeatable_power(at::where(is_small, 1, sums), 1 / p));
  if (count == 0) return norms;
  const Tensor places = has_underflowed.nonzero();
  return norms.masked_scatter_(has_underflowed, norms_at(pooling, cells, places, p).to(dtype));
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
    return arguments.forward(average, x, {{"divisor_override", 1}})[0];
  };

  // Dense, so that the elementwise steps keep the layout.
  const Tensor cells = with_layout(input, pooling.channels_last);
  const auto norms = [&] {
    if (std::isinf(p)) return largest(cells);
    // Even for an empty batch, scaled_norms would list every window.
    if (p == 1 || TORCH_STATICALLY_KNOWN_TRUE(cells.sym_numel().sym_eq(0)))
      return sums(cells.abs());
    if (auto plain = plain_norms(pooling, cells, p, sums, largest)) return *plain;
    const Tensor wide = cells.to(at::kDouble);
    // A band takes about as much memory as one copy of each cell does.
    const Bands bands(input.scalar_type(), p);
    if (bands.count() == 1 && goes_straight_to_kernel(cells) && !wants_derivative(cells))
      return power(sums(magnitude_to_the(wide, p)), 1 / p);
    return bands.count() <= std::max(overlap(pooling), 1.0)
               ? banded_norms(wide, largest(cells).to(at::kDouble), p, bands, sums)
               : scaled_norms(pooling, wide, largest(cells.detach()).to(at::kDouble), p);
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
