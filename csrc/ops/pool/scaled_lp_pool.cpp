// Lp pooling's general way, for p > 1. It divides each window's cells by the largest, its *peak*.
//
// That takes a quotient for every cell of every window, and autograd must not save those. So the
// derivatives write x / peak as (x / m) * (m / peak), with a constant m near |x|. The first factor
// belongs to the cell alone. The powers of the second are the weights of a linear operator,
// `_peak_weighted_sum`, which works them out again whenever it runs.
#include <ATen/ops/maximum.h>
#include <ATen/ops/zeros_like.h>

#include <numeric>

#include "ops/dtypes.h"
#include "ops/pool/norms.h"
#include "ops/pool/powers.h"
#include "ops/pool/window_cells.h"
#include "ops/records.h"

namespace torch_ops {
namespace {

Tensor can_divide(const Tensor& peaks) {
  return peaks.gt(0).logical_and(peaks.lt(INFINITY));
}

Tensor divisors_for(const Tensor& peaks) {
  return at::where(can_divide(peaks), peaks, 1);
}

// The input's windows, with each cell as a weight: |cell / peak|^p.
struct Weights {
  const Norms& norms;
  const Tensor divisors = divisors_for(norms.largest(norms.input));

  // The sum over the groups of taps of part(group, its weights).
  template <class Part>
  Tensor add_up(c10::SymIntArrayRef shape, const Part& part) const {
    const Tensor total = norms.input.new_zeros_symint(shape, at::kDouble);
    for (const TapGroup& group : TapGroup::all(norms.pooling, total.device())) {
      Tensor weights = group.cells_of(norms.input).div_(group.beside_cells(divisors));
      weights = magnitude_to_the(weights, norms.p);
      total.add_(part(group, weights));
    }
    return total;
  }
};

Results run_scaled_lp_pool(Arguments& arguments) {
  const Norms norms(arguments);
  const Sizes& shape = norms.pooling.output_shape;
  const Tensor result = allocate(norms.input, shape, norms.input.scalar_type());
  if (!needs_kernel(result)) return {result};
  const Weights weights{norms};
  const Tensor sums = weights.add_up(shape, std::mem_fn(&TapGroup::sum_by_window));
  return {result.copy_(repeatable_power(sums, 1 / norms.p).mul_(weights.divisors))};
}

void check_data(const Norms& norms, std::string_view name, const Sizes& shape) {
  kFloats.check(norms.arguments.op(), norms.input);
  check_shape(norms.arguments.op(), name, norms.arguments.data(), shape);
}

Results run_peak_weighted_sum(Arguments& arguments) {
  const Tensor& values = arguments.data();
  const Norms norms(arguments);
  check_data(norms, "values", norms.pooling.input_shape);
  const Tensor result = allocate(values, norms.pooling.output_shape, values.scalar_type());
  if (!needs_kernel(result)) return {result};
  const auto by_window = [&](const TapGroup& group, const Tensor& weights) {
    return group.sum_by_window(weights.mul_(group.cells_of(values)));
  };
  return {result.copy_(Weights{norms}.add_up(norms.pooling.output_shape, by_window))};
}

Results run_peak_weighted_sum_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  const Norms norms(arguments);
  check_data(norms, "grad", norms.pooling.output_shape);
  const Tensor result = allocate(grad, norms.pooling.input_shape, grad.scalar_type());
  if (!needs_kernel(result)) return {result};
  if (grad.numel() == 0) return {result.zero_()};
  const auto by_cell = [&](const TapGroup& group, const Tensor& weights) {
    return group.sum_by_cell(weights.mul_(group.beside_cells(grad)));
  };
  return {result.copy_(Weights{norms}.add_up(norms.pooling.input_shape, by_cell))};
}

// A norm's derivative by a cell is of_cells * (m / peak)^(p - 1) * of_windows.
class Slopes {
 public:
  Tensor of_cells, of_windows;

  Slopes(const Norms& norms, const Tensor& x) : norms_(norms) {
    const Tensor peaks = norms.largest(x.detach());
    at::DimVector spatial_axes(norms.window.rank());
    std::iota(spatial_axes.begin(), spatial_axes.end(), -norms.window.rank());
    // With this floor, m exceeds no peak, and dividing by it overflows no sooner than by them.
    const Tensor floor = divisors_for(peaks).amin(spatial_axes, /*keepdim=*/true);
    Tensor shares = at::where(x.detach().mul(0).eq(0), x, 0);
    magnitudes_ = at::maximum(shares.detach().abs(), floor);
    shares = shares / magnitudes_;

    const Tensor sums = weighted(kSum, magnitude_to_the(shares, norms.p), norms.p);
    // A peak of 0 or infinity gives slopes of 0, and NaN gives NaN.
    of_windows =
        repeatable_power(at::where(can_divide(peaks), sums, peaks + INFINITY), 1 / norms.p - 1);
    of_cells = slope_of_magnitude(shares, norms.p);
  }

  Tensor to_windows(const Tensor& values) const { return weighted(kSum, values, norms_.p - 1); }
  Tensor to_cells(const Tensor& values) const { return weighted(kAdjoint, values, norms_.p - 1); }

 private:
  static constexpr const char* kSum = "_peak_weighted_sum";
  static constexpr const char* kAdjoint = "_peak_weighted_sum_adjoint";

  Tensor weighted(const char* op, const Tensor& values, double p) const {
    return norms_.arguments.forward(find_operator(op), values,
                                    {{"input", magnitudes_}, {"p", p}})[0];
  }

  const Norms& norms_;
  Tensor magnitudes_;
};

bool has_no_windows(const Norms& norms) {
  return std::ranges::any_of(norms.pooling.output_shape, [](const SymInt& size) {
    return TORCH_STATICALLY_KNOWN_TRUE(size.sym_eq(0));
  });
}

Results run_scaled_lp_pool_adjoint(Arguments& arguments) {
  const Norms norms(arguments);
  check_data(norms, "grad", norms.pooling.output_shape);
  if (has_no_windows(norms)) return {at::zeros_like(norms.input)};
  const Slopes slopes(norms, norms.input);
  return {with_layout(slopes.of_cells * slopes.to_cells(slopes.of_windows * arguments.data()),
                      norms.pooling.channels_last)};
}

Tensor scaled_lp_pool_tangent(Arguments& arguments, const Tensor& tangent) {
  const Norms norms(arguments);
  if (has_no_windows(norms)) return tangent.new_zeros_symint(norms.pooling.output_shape);
  const Slopes slopes(norms, norms.input);
  return slopes.of_windows * slopes.to_windows(slopes.of_cells * tangent);
}

}  // namespace

Records scaled_lp_pool_records() {
  const std::string rest = c10::str("Tensor input, float p, ", kWindowSchema, ") -> Tensor");
  return {
      {.schema = "_scaled_lp_pool(" + rest,
       .run = run_scaled_lp_pool,
       .dtypes = kFloats,
       .split = Split::planes,
       .derivative =
           Differentiable{{{"input", "_scaled_lp_pool_adjoint", nullptr, scaled_lp_pool_tangent}}},
       .known_as = "lp_pool"},
      {.schema = "_scaled_lp_pool_adjoint(Tensor grad, " + rest,
       .run = run_scaled_lp_pool_adjoint,
       .dtypes = kFloats,
       .split = Split::planes,
       .derivative = Composite{}},
      {.schema = "_peak_weighted_sum(Tensor values, " + rest,
       .run = run_peak_weighted_sum,
       .dtypes = kFloats,
       .split = Split::planes,
       .derivative = linear_in("values", "_peak_weighted_sum_adjoint"),
       .constant_tensors = {"input"}},
      {.schema = "_peak_weighted_sum_adjoint(Tensor grad, " + rest,
       .run = run_peak_weighted_sum_adjoint,
       .dtypes = kFloats,
       .split = Split::planes,
       .derivative = linear_in("grad", "_peak_weighted_sum"),
       .constant_tensors = {"input"}}};
}

}  // namespace torch_ops
