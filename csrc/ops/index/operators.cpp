// Gather and the operators composed from it: schemas, implementations and derivatives.
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/where.h>

#include "autograd/linear.h"
#include "ops/dense.h"
#include "ops/index/indexing.h"
#include "ops/untracked.h"

namespace torch_ops {
namespace {

// Raises on a bad index. It returns a copy for the gather to read, which keeps compilers from
// dropping or reordering it.
Results checked_indices(Arguments& arguments) {
  const Tensor& given = arguments.tensor();
  const Sizes axis_sizes = arguments.sizes();
  const bool wrap_negative = arguments.flag();
  const std::string_view op = arguments.next().toStringView();
  const IndexRule unplaced{.type = index_element(op, given), .wrap_negative = wrap_negative};
  const auto coordinates = std::ssize(axis_sizes);
  check_axis_sizes(op, axis_sizes);
  CHECK_ARGUMENT(op, coordinates == 1 || (given.dim() > 0 && given.sym_size(-1) == coordinates),
                 "indices of shape ", given.sym_sizes(), " do not hold tuples of ", coordinates);

  const Tensor copy = allocate(given, given.sym_sizes(), given.scalar_type());
  if (!needs_kernel(copy)) return {copy};
  IndexRule rule = unplaced;
  for (const SymInt& size : axis_sizes) rule.axes.sizes[rule.axes.rank++] = size.expect_int();
  const Tensor indices = densify(given);
  const int64_t bad = kernels_for(indices).check_indices(
      rule, indices.numel(), indices.const_data_ptr(), copy.mutable_data_ptr());
  if (bad >= 0) raise_bad_index(op, indices, bad, rule);
  return {copy};
}

Results gather_slices(Arguments& arguments) {
  const Tensor& params = arguments.tensor();
  const Tensor& indices = arguments.tensor();
  const Indexing indexing(arguments, indices);

  const Tensor result =
      allocate(params, indexing.result_shape(params.sym_sizes()), params.scalar_type());
  if (needs_kernel(result)) {
    const Tensor source = params.dim() > StridedAxes::kMaxRank ? densify(params) : params;
    kernels_for(params).gather(
        indexing.geometry(source), params.element_size(), source.const_data_ptr(),
        densify(indices.resolve_neg()).const_data_ptr(), result.mutable_data_ptr());
    if (source.is_conj()) result.conj_physical_();
    if (source.is_neg()) result.neg_();
  }
  return {result};
}

// The dtype in which the adjoint's kernel takes a gradient of `dtype`.
at::ScalarType summable(at::ScalarType dtype) {
  if (c10::isFloat8Type(dtype)) return at::kFloat;
  return c10::isIntegralType(dtype, /*includeBool=*/true) ? at::kLong : dtype;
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
void scatter_add(const Indexing& indexing, const Tensor& grad, Element element,
                 const Tensor& result) {
  const Kernels& kernels = kernels_for(grad);
  const Range picked = indexing.picked_axes();
  Tensor terms = without_repeats(grad, {indexing.batch_dims, picked.begin});
  terms = without_repeats(terms, {picked.end, grad.dim()});
  const Sizes shape = indexing.params_shape(terms, indexing.axis_sizes(result.sym_sizes()));
  const Tensor sums = terms.is_same(grad) ? result : allocate(result, shape, result.scalar_type());

  GatherGeometry geometry = indexing.geometry(sums);
  if (grad.is_complex()) geometry = with_two_parts_per_element(geometry);
  if (geometry.tuples > 1) {
    const Tensor slice = without_repeats(terms, picked);
    geometry.grad_repeats = slice.numel() * geometry.tuples == terms.numel();
    if (geometry.grad_repeats) terms = slice;
  }
  kernels.gather_adjoint(geometry, element, densify(terms.to(sums.scalar_type())).const_data_ptr(),
                         densify(indexing.indices).const_data_ptr(), sums.mutable_data_ptr());
  if (!sums.is_same(result)) result.copy_(sums);
}

Results gather_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.tensor();
  const Tensor& indices = arguments.tensor();
  const Indexing indexing(arguments, indices);
  const Sizes shape = indexing.params_shape(grad, arguments.sizes());
  const at::ScalarType dtype = summable(grad.scalar_type());
  const auto element = element_of(c10::toRealValueType(dtype));
  TORCH_CHECK_TYPE(element, arguments.op(), ": cannot add values of dtype ",
                   name_of(grad.scalar_type()));

  const Tensor sums = allocate(grad, shape, dtype);
  if (needs_kernel(sums)) scatter_add(indexing, grad, *element, sums);
  return {sums.to(grad.scalar_type())};
}

Results sparse_gather_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.tensor();
  const Tensor& indices = arguments.tensor();
  const Indexing indexing(arguments, indices);
  Sizes shape = indexing.params_shape(grad, arguments.sizes());
  indexing.check_allows_sparse_grad();
  const at::ScalarType dtype = c10::toRealValueType(grad.scalar_type());
  TORCH_CHECK_TYPE(
      element_of(dtype) && c10::isFloatingType(dtype), arguments.op(),
      ": a sparse gradient must be float16, bfloat16, float32, float64 or complex, but is ",
      name_of(grad.scalar_type()));

  const SymInt& size = shape[0];
  // A copy, so that the rows that are checked are the rows that are returned.
  Tensor rows = indices.flatten().to(at::kLong, /*non_blocking=*/false, /*copy=*/true);
  if (indexing.wrap_negative) rows = at::where(rows.lt(0), rows.add(size), rows);
  if (indexing.clamp) rows = rows.clamp(0, size - 1);
  // An empty table has no row 0 to give bad indices to.
  const SymInt entries = size == 0 ? SymInt(0) : rows.sym_numel();
  const Tensor outside = rows.lt(0).logical_or(rows.ge(size));

  Sizes values_shape = shape;
  values_shape[0] = rows.sym_numel();
  at::DimVector mask_shape(shape.size(), 1);
  mask_shape[0] = -1;
  const Tensor values = grad.reshape_symint(values_shape).masked_fill(outside.view(mask_shape), 0);
  return {at::_sparse_coo_tensor_unsafe_symint(
      rows.masked_fill(outside, 0).slice_symint(0, 0, entries).unsqueeze(0),
      values.slice_symint(0, 0, entries), shape, grad.options().layout(at::kSparse))};
}

Stack describe_params(c10::ArrayRef<IValue> values) {
  Arguments arguments("_gather", values);
  const Tensor& params = arguments.tensor();
  const Tensor& indices = arguments.tensor();
  return {Indexing(arguments, indices).axis_sizes(params.sym_sizes())};
}

enum class OutOfRange : uint8_t { error, zero, clamp };

OutOfRange read_out_of_range(Arguments& arguments) {
  return static_cast<OutOfRange>(arguments.option("out_of_range", {"error", "zero", "clamp"}));
}

Tensor range_checked(const Indexing& indexing, c10::SymIntArrayRef axis_sizes) {
  static const auto check = find_operator("_checked_indices");
  return call(check, {indexing.indices, axis_sizes, indexing.wrap_negative, indexing.op})[0];
}

// The common end of the public gathers.
Tensor apply(const Indexing& indexing, const Tensor& params, OutOfRange rule, bool sparse_grad) {
  static const auto dense = find_operator("_gather");
  static const auto sparse = find_operator("_sparse_gather");
  // Checked here as well, so that an error names the public operator.
  indexing.result_shape(params.sym_sizes());
  if (sparse_grad) indexing.check_allows_sparse_grad();
  const Tensor indices = rule == OutOfRange::error
                             ? range_checked(indexing, indexing.axis_sizes(params.sym_sizes()))
                             : indexing.indices;
  return call(sparse_grad ? sparse : dense, indexing.arguments(params, indices))[0];
}

Results gather(Arguments& arguments) {
  const std::string_view op = arguments.op();
  const Tensor& params = arguments.tensor();
  const Tensor& indices = arguments.tensor();
  const auto optional_axis = arguments.next().toOptional<int64_t>();
  const int64_t batch_dims = arguments.integer();
  const OutOfRange rule = read_out_of_range(arguments);

  const int64_t axis = optional_axis.value_or(batch_dims);
  CHECK_ARGUMENT(op, params.dim() >= 1, "params must have rank 1 or more, but is a scalar");
  CHECK_ARGUMENT(op, batch_dims >= -indices.dim() && batch_dims <= indices.dim(), "batch_dims ",
                 batch_dims, " is out of range for indices of shape ", indices.sym_sizes());
  CHECK_ARGUMENT(op, axis >= -params.dim() && axis < params.dim(), "axis ", axis,
                 optional_axis ? "" : " (which defaults to batch_dims)",
                 " is out of range for params of shape ", params.sym_sizes());
  const Indexing indexing(op, indices,
                          {.axis = axis < 0 ? axis + params.dim() : axis,
                           .batch_dims = batch_dims < 0 ? batch_dims + indices.dim() : batch_dims,
                           .clamp = rule == OutOfRange::clamp,
                           .wrap_negative = arguments.flag()});
  return {apply(indexing, params, rule, /*sparse_grad=*/arguments.flag())};
}

Results gather_nd(Arguments& arguments) {
  const Tensor& params = arguments.tensor();
  const Tensor& indices = arguments.tensor();
  const int64_t batch_dims = arguments.integer();
  const OutOfRange rule = read_out_of_range(arguments);
  const Indexing indexing(arguments.op(), indices,
                          {.axis = batch_dims,
                           .batch_dims = batch_dims,
                           .tuples = true,
                           .clamp = rule == OutOfRange::clamp,
                           .wrap_negative = arguments.flag()});
  return {apply(indexing, params, rule, /*sparse_grad=*/false)};
}

// Max pool's indices are a gather from flattened planes, batched over N and C.
Indexing plane_indexing(std::string_view op, const Tensor& indices, std::string_view name,
                        const Tensor& input) {
  CHECK_ARGUMENT(op, input.dim() >= 3 && input.dim() <= 5, name, " must be (N, C, *spatial) with ",
                 "1 to 3 spatial axes, but has shape ", input.sym_sizes());
  const auto same_size = [&](int64_t axis) {
    return holds(indices.sym_size(axis).sym_eq(input.sym_size(axis)));
  };
  CHECK_ARGUMENT(op, indices.dim() == input.dim() && same_size(0) && same_size(1), "indices of ",
                 "shape ", indices.sym_sizes(), " must have the rank, batch size and channels of ",
                 name, ", whose shape is ", input.sym_sizes());
  return {op, indices, {.axis = 2, .batch_dims = 2}};
}

Results max_pool_grad(Arguments& arguments) {
  static const auto adjoint = find_operator("_gather_adjoint");
  const Tensor& grad = arguments.tensor();
  const Tensor& indices = arguments.tensor();
  const Tensor& input = arguments.tensor();
  const Indexing indexing = plane_indexing(arguments.op(), indices, "input", input);
  check_shape(arguments.op(), "grad", grad, indices.sym_sizes());

  const Sizes plane{c10::multiply_integers(input.sym_sizes().slice(2))};
  Stack stack = indexing.arguments(grad, range_checked(indexing, plane));
  stack.emplace_back(c10::SymIntArrayRef(plane));
  const Tensor sums = call(adjoint, std::move(stack))[0];
  return {untracked(with_layout(sums.view_symint(input.sym_sizes()), is_channels_last(input)))};
}

Results max_pool_grad_grad(Arguments& arguments) {
  const Tensor& grad = arguments.tensor();
  const Tensor& indices = arguments.tensor();
  const Indexing indexing = plane_indexing(arguments.op(), indices, "grad", grad);
  const bool channels_last = is_channels_last(grad);
  Tensor planes = grad.flatten(2);
  // The same view, but a selection's gradient is a new dense tensor, here in channels-last order.
  if (channels_last) planes = planes.mT().unsqueeze(0).select(0, 0).mT();
  const Tensor picked = apply(indexing, planes, OutOfRange::error, /*sparse_grad=*/false);
  return {untracked(with_layout(picked, channels_last))};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_ops, m) {
  const std::string range = "*, str out_of_range=\"error\", bool wrap_negative=False";
  define_composite(m,
                   "gather(Tensor params, Tensor indices, int? axis=None, int batch_dims=0, " +
                       range + ", bool sparse_grad=False) -> Tensor",
                   gather);
  define_composite(
      m, "gather_nd(Tensor params, Tensor indices, int batch_dims=0, " + range + ") -> Tensor",
      gather_nd);
  define_composite(m, "max_pool_grad(Tensor grad, Tensor indices, Tensor input) -> Tensor",
                   max_pool_grad);
  define_composite(m, "max_pool_grad_grad(Tensor grad, Tensor indices) -> Tensor",
                   max_pool_grad_grad);

  const std::string map = "(Tensor params, Tensor indices, " + kIndexingSchema + ") -> Tensor";
  const std::string adjoint =
      "(Tensor grad, Tensor indices, " + kIndexingSchema + ", SymInt[] axis_sizes) -> Tensor";
  define_primitive(m, "_gather" + map, gather_slices);
  define_primitive(m, "_gather_adjoint" + adjoint, gather_adjoint);
  define_primitive(m, "_sparse_gather" + map, gather_slices);
  define_composite(m, "_sparse_gather_adjoint" + adjoint, sparse_gather_adjoint);
  define_primitive(m,
                   "_checked_indices(Tensor indices, SymInt[] axis_sizes, bool wrap_negative, "
                   "str caller) -> Tensor",
                   checked_indices, {at::Tag::cudagraph_unsafe});

  // PyTorch's fallback would copy the whole of a lazily conjugated or negated params.
  for (const char* op : {"_gather", "_sparse_gather"}) {
    for (const auto key : {c10::DispatchKey::Conjugate, c10::DispatchKey::Negative}) {
      m.impl(op, torch::dispatch(key, torch::CppFunction::makeFallthrough()));
    }
  }

  register_adjoint_pair(m, {"_gather", "_gather_adjoint", describe_params});
  register_linear(m, {"_sparse_gather", "_sparse_gather_adjoint", describe_params});
  register_not_differentiable(m, "_checked_indices");
}

}  // namespace torch_ops
