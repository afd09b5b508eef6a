// The private gather and its adjoint, which is the scatter that sums.
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/where.h>

#include "ops/dtypes.h"
#include "ops/index/moves.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

Results gather_slices(Arguments& arguments) {
  const Tensor& params = arguments.data();
  const Indexing indexing(arguments);

  const Tensor result =
      allocate(params, indexing.result_shape(params.sym_sizes()), params.scalar_type());
  if (needs_kernel(result))
    gather_into(result, indexing.for_kernels(params.sym_sizes()), params, /*checks=*/false);
  return {result};
}

Results gather_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  Indexing indexing(arguments);
  indexing.distinct = arguments.flag("distinct");
  const Sizes shape = indexing.params_shape("grad", grad, arguments.sizes("axis_sizes"));

  const Tensor sums = allocate(grad, shape, summable(grad.scalar_type()));
  if (needs_kernel(sums)) sum_into(sums, indexing.for_kernels(shape), grad);
  return {sums.to(grad.scalar_type())};
}

Results sparse_gather_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  const Indexing indexing(arguments);
  Sizes shape = indexing.params_shape("grad", grad, arguments.sizes("axis_sizes"));
  indexing.check_allows_sparse_grad();

  const SymInt& size = shape[0];
  // A copy, so that the bins that are checked are the bins that are returned.
  Tensor bins = indexing.indices.flatten().to(at::kLong, /*non_blocking=*/false, /*copy=*/true);
  if (indexing.wrap_negative) bins = at::where(bins.lt(0), bins.add(size), bins);
  if (indexing.clamp) bins = bins.clamp(0, size - 1);

  Sizes values_shape = shape;
  values_shape[0] = bins.sym_numel();
  Tensor values = grad.reshape_symint(values_shape);
  // An optimizer moves a row whose entry is zero, so a skipped index must have none. To count the
  // others waits for a GPU.
  if (indexing.clamp || grad.is_meta()) {
    values = values.clone();
  } else {
    const Tensor kept = bins.ge(0).logical_and(bins.lt(size)).nonzero().flatten();
    bins = bins.index_select(0, kept);
    values = values.index_select(0, kept);
  }
  return {at::_sparse_coo_tensor_unsafe_symint(bins.unsqueeze(0), values, shape,
                                               grad.options().layout(at::kSparse))};
}

constexpr Dtypes kSparseDtypes{
    [](at::ScalarType dtype) { return kFloats.holds(c10::toRealValueType(dtype)); },
    "a sparse gradient must be float16, bfloat16, float32, float64 or complex"};

}  // namespace

Records gather_primitive_records() {
  const std::string map =
      c10::str("(Tensor params, ", kIndexingSchema, ", int inner_dims=0) -> Tensor");
  const std::string adjoint =
      c10::str("(Tensor grad, ", kIndexingSchema, ", SymInt[] axis_sizes, int inner_dims=0");
  return {
      {.schema = "_gather" + map,
       .run = gather_slices,
       .dtypes = kAnyDtype,
       .split = Split::gather,
       .derivative = linear_in("params", "_gather_adjoint", describe_params),
       .constant_tensors = {"indices"},
       .quantized = Quantized::gathering,
       .takes_lazy_views = true},
      {.schema = "_gather_adjoint" + adjoint + ", bool distinct=False) -> Tensor",
       .run = gather_adjoint,
       .dtypes = kSummableDtypes,
       .split = Split::scatter,
       .derivative = linear_in("grad", "_gather"),
       .constant_tensors = {"indices"}},
      {.schema = "_sparse_gather" + map,
       .run = gather_slices,
       .dtypes = kAnyDtype,
       .split = Split::gather,
       .derivative = linear_in("params", "_sparse_gather_adjoint", describe_params),
       .constant_tensors = {"indices"},
       .dense_twin = "_gather",
       .quantized = Quantized::gathering,
       .takes_lazy_views = true},
      {.schema = "_sparse_gather_adjoint" + adjoint + ") -> Tensor",
       .run = sparse_gather_adjoint,
       .dtypes = kSparseDtypes,
       .split = Split::scatter,
       .derivative = Composite{}},
  };
}

}  // namespace torch_ops
