// The private operators that every gather and its derivatives come down to.
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/where.h>

#include "ops/dtypes.h"
#include "ops/index/indexing.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

// Raises on a bad index. It returns a copy for the gather to read, which keeps compilers from
// dropping or reordering it.
Results checked_indices(Arguments& arguments) {
  const Tensor& given = arguments.data();
  const Sizes axis_sizes = arguments.sizes("axis_sizes");
  const bool wrap_negative = arguments.flag("wrap_negative");
  const std::string_view op = arguments["caller"].toStringView();
  const auto coordinates = std::ssize(axis_sizes);
  check_axis_sizes(op, axis_sizes);
  CHECK_ARGUMENT(op, coordinates == 1 || (given.dim() > 0 && given.sym_size(-1) == coordinates),
                 "indices of shape ", given.sym_sizes(), " do not hold tuples of ", coordinates);

  const Tensor copy = allocate(given, given.sym_sizes(), given.scalar_type());
  if (!needs_kernel(copy)) return {copy};
  IndexRule rule{.type = element_of(given), .wrap_negative = wrap_negative};
  for (const SymInt& size : axis_sizes) rule.axes.sizes[rule.axes.rank++] = size.expect_int();
  const Tensor indices = densify(given);
  const int64_t bad = kernels_for(indices).check_indices(
      rule, indices.numel(), indices.const_data_ptr(), copy.mutable_data_ptr());
  if (bad >= 0) raise_bad_index(op, indices, bad, rule);
  return {copy};
}

Results gather_slices(Arguments& arguments) {
  const Tensor& params = arguments.data();
  const Indexing indexing(arguments);

  const Tensor result =
      allocate(params, indexing.result_shape(params.sym_sizes()), params.scalar_type());
  if (needs_kernel(result)) {
    const Tensor source = params.dim() > StridedAxes::kMaxRank ? densify(params) : params;
    kernels_for(params).gather(
        indexing.geometry(source), params.element_size(), source.const_data_ptr(),
        densify(indexing.indices.resolve_neg()).const_data_ptr(), result.mutable_data_ptr());
    if (source.is_conj()) result.conj_physical_();
    if (source.is_neg()) result.neg_();
  }
  return {result};
}

// One element of each of these axes that `tensor` is broadcast along.
Tensor without_repeats(Tensor tensor, Range axes) {
  for (int64_t axis = axes.begin; axis < axes.end; ++axis) {
    if (tensor.stride(axis) == 0 && tensor.size(axis) > 1) tensor = tensor.narrow(axis, 0, 1);
  }
  return tensor;
}

// The gradient of a sum or a mean is broadcast, and a dense copy could be far larger than all else.
// So equal columns are summed only once, and then broadcast to the result.
void scatter_add(const Indexing& indexing, const Tensor& grad, const Tensor& result) {
  const Kernels& kernels = kernels_for(grad);
  const Range picked = indexing.picked_axes();
  Tensor terms = without_repeats(grad, {indexing.batch_dims, picked.begin});
  terms = without_repeats(terms, {picked.end, grad.dim()});
  const Sizes shape = indexing.params_shape(terms, indexing.axis_sizes(result.sym_sizes()));
  const Tensor sums = terms.is_same(grad) ? result : allocate(result, shape, result.scalar_type());

  GatherGeometry geometry = indexing.geometry(sums);
  if (grad.is_complex()) geometry = with_two_parts_per_element(geometry);
  if (geometry.lookups > 1) {
    const Tensor slice = without_repeats(terms, picked);
    geometry.grad_repeats = slice.numel() * geometry.lookups == terms.numel();
    if (geometry.grad_repeats) terms = slice;
  }
  kernels.gather_adjoint(geometry, element_of(c10::toRealValueType(sums.scalar_type())),
                         densify(terms.to(sums.scalar_type())).const_data_ptr(),
                         densify(indexing.indices).const_data_ptr(), sums.mutable_data_ptr());
  if (!sums.is_same(result)) result.copy_(sums);
}

Results gather_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  const Indexing indexing(arguments);
  const Sizes shape = indexing.params_shape(grad, arguments.sizes("axis_sizes"));
  const at::ScalarType dtype = summable(grad.scalar_type());

  const Tensor sums = allocate(grad, shape, dtype);
  if (needs_kernel(sums)) scatter_add(indexing, grad, sums);
  return {sums.to(grad.scalar_type())};
}

Results sparse_gather_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  const Indexing indexing(arguments);
  Sizes shape = indexing.params_shape(grad, arguments.sizes("axis_sizes"));
  indexing.check_allows_sparse_grad();

  const SymInt& size = shape[0];
  // A copy, so that the bins that are checked are the bins that are returned.
  Tensor bins = indexing.indices.flatten().to(at::kLong, /*non_blocking=*/false, /*copy=*/true);
  if (indexing.wrap_negative) bins = at::where(bins.lt(0), bins.add(size), bins);
  if (indexing.clamp) bins = bins.clamp(0, size - 1);
  // An empty table has no bin 0 to give bad indices to.
  const SymInt entries = size == 0 ? SymInt(0) : bins.sym_numel();
  const Tensor outside = bins.lt(0).logical_or(bins.ge(size));

  Sizes values_shape = shape;
  values_shape[0] = bins.sym_numel();
  at::DimVector mask_shape(shape.size(), 1);
  mask_shape[0] = -1;
  const Tensor values = grad.reshape_symint(values_shape).masked_fill(outside.view(mask_shape), 0);
  return {at::_sparse_coo_tensor_unsafe_symint(
      bins.masked_fill(outside, 0).slice_symint(0, 0, entries).unsqueeze(0),
      values.slice_symint(0, 0, entries), shape, grad.options().layout(at::kSparse))};
}

c10::SmallVector<Named, 2> describe_params(Arguments& arguments) {
  return {{"axis_sizes", Indexing(arguments).axis_sizes(arguments.data().sym_sizes())}};
}

constexpr Dtypes kSparseDtypes{
    [](at::ScalarType dtype) { return kFloats.holds(c10::toRealValueType(dtype)); },
    "a sparse gradient must be float16, bfloat16, float32, float64 or complex"};

}  // namespace

Records gather_primitive_records() {
  const std::string map = c10::str("(Tensor params, ", kIndexingSchema, ") -> Tensor");
  const std::string adjoint =
      c10::str("(Tensor grad, ", kIndexingSchema, ", SymInt[] axis_sizes) -> Tensor");
  return {
      {.schema = "_gather" + map,
       .run = gather_slices,
       .dtypes = kAnyDtype,
       .split = Split::gather,
       .derivative = Linear{"_gather_adjoint", describe_params},
       .integer_tensors = {"indices"},
       .quantized = Quantized::gathering,
       .takes_lazy_views = true},
      {.schema = "_gather_adjoint" + adjoint,
       .run = gather_adjoint,
       .dtypes = kSummableDtypes,
       .split = Split::scatter,
       .derivative = AdjointOf{"_gather"},
       .integer_tensors = {"indices"}},
      {.schema = "_sparse_gather" + map,
       .run = gather_slices,
       .dtypes = kAnyDtype,
       .split = Split::gather,
       .derivative = Linear{"_sparse_gather_adjoint", describe_params},
       .integer_tensors = {"indices"},
       .dense_twin = "_gather",
       .quantized = Quantized::gathering,
       .takes_lazy_views = true},
      {.schema = "_sparse_gather_adjoint" + adjoint,
       .run = sparse_gather_adjoint,
       .dtypes = kSparseDtypes,
       .split = Split::scatter,
       .derivative = Composite{}},
      {.schema = "_checked_indices(Tensor indices, SymInt[] axis_sizes, bool wrap_negative, str "
                 "caller) -> Tensor",
       .run = checked_indices,
       .dtypes = kIndexDtypes,
       .split = Split::lookups,
       .derivative = NotDifferentiable{},
       .waits_for_device = true},
  };
}

}  // namespace torch_ops
