// Lp pooling, composed so that no power overflows or underflows before the result would.
#include <ATen/OpMathType.h>
#include <ATen/ops/aminmax.h>
#include <ATen/ops/broadcast_tensors.h>

#include <cfloat>

#include "ops/dtypes.h"
#include "ops/pool/norms.h"
#include "ops/pool/powers.h"
#include "ops/pool/window_cells.h"
#include "ops/records.h"
#include "ops/untracked.h"
#include "torch_ops/index.h"
#include "torch_ops/pool.h"

namespace torch_ops {
namespace {

// The least float32 is 2^-149, and float64 goes down to 2^-1022.
bool float64_holds_powers(at::ScalarType dtype, double p) {
  return p <= (dtype == at::kDouble ? 1 : 6);
}

Tensor norms_in_float64(const Norms& norms, const Tensor& cells) {
  // An infinity that no window reads would get a gradient of zero times infinity.
  const Tensor values = cells.detach(), is_finite = values.mul(0).eq(0);
  const Tensor powers = magnitude_to_the(at::where(is_finite, cells, 0).to(at::kDouble), norms.p);
  return power(norms.sums(at::where(is_finite, powers, values.square())), 1 / norms.p);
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
      along = gather(cell_positions(pooling, axis - leading, input.device()), along);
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
std::optional<Tensor> plain_norms(const Norms& norms, const Tensor& cells) {
  const Pooling& pooling = norms.pooling;
  const double p = norms.p;
  if (!cells.is_cpu() || !goes_straight_to_kernel(cells) || cells.numel() == 0) return {};
  const at::ScalarType dtype = at::toOpMathType(cells.scalar_type());
  const int exponents = dtype == at::kFloat ? FLT_MAX_EXP : DBL_MAX_EXP;
  const double most = std::ldexp(1, wants_derivative(cells) ? exponents / 3 : exponents * 3 / 4);
  Tensor powers = magnitude_to_the(cells.to(dtype), p);
  // A cell that no window reads shows in no sum, but would get a gradient of zero times infinity.
  if (wants_derivative(cells) && !(powers.detach().amax().item<double>() <= most)) return {};
  const Tensor sums = norms.sums(std::exchange(powers, {}));
  if (sums.numel() == 0) return {};
  const Tensor values = sums.detach();
  const auto [lowest, highest] = at::aminmax(values.as_strided({values.numel()}, {1}));
  if (!(highest.item<double>() <= most)) return {};
  if (lowest.item<double>() >= 1 / most) return repeatable_power(sums, 1 / p);

  // After a ReLU, a few windows hold only zeros and something tiny.
  const Tensor is_small = values.lt(1 / most);
  const Tensor has_underflowed = is_small.logical_and(norms.largest(cells.detach()));
  const int64_t count = has_underflowed.count_nonzero().item<int64_t>();
  const int64_t coordinates = pooling.window.cells(pooling.input_shape).value_or(1) * cells.dim();
  if (count > cells.numel() / coordinates / 4) return {};
  Tensor result = at::where(is_small, 0, repeatable_power(at::where(is_small, 1, sums), 1 / p));
  if (count == 0) return result;
  const Tensor places = has_underflowed.nonzero();
  return result.masked_scatter_(has_underflowed, norms_at(pooling, cells, places, p).to(dtype));
}

Results run_lp_pool(Arguments& arguments) {
  const Norms norms(arguments);
  const at::ScalarType dtype = norms.input.scalar_type();
  // Dense, so that the elementwise steps keep the layout.
  const Tensor cells = with_layout(norms.input, norms.pooling.channels_last);
  const auto values = [&] {
    if (std::isinf(norms.p)) return norms.largest(cells);
    if (norms.p == 1) return norms.sums(cells.abs());
    if (auto plain = plain_norms(norms, cells)) return *plain;
    if (float64_holds_powers(dtype, norms.p)) return norms_in_float64(norms, cells);
    static const auto scaled = find_operator("_scaled_lp_pool");
    return arguments.forward(scaled, cells.to(at::toOpMathType(dtype)))[0];
  };
  return {untracked(with_layout(values().to(dtype), norms.pooling.channels_last))};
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

}  // namespace torch_ops
