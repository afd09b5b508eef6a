// The product of the updates that reach each bin. Its derivative for one update is
// `_product_of_others`, which is right at a zero too.
//
// The next derivative comes from `_running_product`, which gives each lookup the total that it
// meets in its bin. Backwards, that is its own adjoint, and so gives every higher order.
#include <ATen/OpMathType.h>

#include "ops/dtypes.h"
#include "ops/index/moves.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

at::ScalarType multiplied_as(at::ScalarType dtype) {
  return c10::isFloatingType(dtype) ? at::toOpMathType(dtype) : at::kLong;
}

constexpr Dtypes kFactorDtypes{kOrderedDtypes.holds, kOrderedDtypes.rule, multiplied_as};
constexpr Dtypes kWideFloats{
    [](at::ScalarType dtype) { return dtype == at::kFloat || dtype == at::kDouble; },
    "the dtype must be float32 or float64"};

Results run_scatter_product(Arguments& arguments) {
  const Tensor& updates = arguments.data();
  const Indexing indexing(arguments);
  const Sizes shape = indexing.params_shape("updates", updates, arguments.sizes("axis_sizes"));
  const Tensor result = allocate(updates, shape, updates.scalar_type());
  if (!needs_kernel(result)) return {result};
  if (updates.numel() == 0) return {result.fill_(1)};
  multiply_into(result, indexing.for_kernels(shape), updates, /*keeps_contents=*/false);
  return {result};
}

Tensor like_data(Arguments& arguments, std::string_view name) {
  Tensor tensor = arguments.optional_tensor(name);
  if (!tensor.defined()) return tensor;
  check_shape(arguments.op(), name, tensor, arguments.data().sym_sizes());
  TORCH_CHECK_TYPE(tensor.dtype() == arguments.data().dtype(), arguments.op(), ": ", name,
                   " must have the dtype ", name_of(arguments.data().scalar_type()));
  return tensor;
}

Results run_product_of_others(Arguments& arguments) {
  const Tensor& factors = arguments.data();
  const Indexing given(arguments);
  const Sizes shape = given.params_shape("factors", factors, arguments.sizes("axis_sizes"));
  const Tensor others = allocate(factors, factors.sym_sizes(), factors.scalar_type());
  if (!needs_kernel(others)) return {others};
  const Tensor tables = allocate(factors, shape, factors.scalar_type());
  if (tables.numel() == 0) return {others.zero_()};

  const Indexing indexing = given.for_kernels(shape);
  kernels_for(others).multiply_others(indexing.geometry(tables), element_of(others),
                                      densify(factors).const_data_ptr(),
                                      indexing.indices.const_data_ptr(), others.mutable_data_ptr());
  return {others};
}

Results run_running_product(Arguments& arguments) {
  const Tensor &factors = arguments.data(), terms = like_data(arguments, "terms");
  const Indexing given(arguments);
  const Sizes shape = given.params_shape("factors", factors, arguments.sizes("axis_sizes"));
  const bool is_reversed = arguments.flag("reversed");
  const Tensor met = allocate(factors, factors.sym_sizes(), factors.scalar_type());
  if (!needs_kernel(met)) return {met};
  const Tensor totals = allocate(factors, shape, factors.scalar_type());
  if (totals.numel() == 0) return {met.zero_()};

  const Indexing indexing = given.for_kernels(shape);
  const Tensor dense_factors = densify(factors),
               dense_terms = terms.defined() ? densify(terms) : terms;
  kernels_for(met).multiply_in_order(
      indexing.geometry(totals), element_of(met),
      {.indices = indexing.indices.const_data_ptr(),
       .factors = dense_factors.const_data_ptr(),
       .totals = totals.mutable_data_ptr(),
       .met = met.mutable_data_ptr(),
       .terms = terms.defined() ? dense_terms.const_data_ptr() : nullptr,
       .is_reversed = is_reversed});
  return {met};
}

// With the indexing of the call that has these arguments.
Tensor running_product(Arguments& arguments, const Tensor& factors, const IValue& terms,
                       bool is_reversed) {
  static const auto op = find_operator("_running_product");
  return arguments.forward(op, factors, {{"terms", terms}, {"reversed", is_reversed}})[0];
}

Tensor others_of(Arguments& arguments, const Tensor& updates) {
  static const auto op = find_operator("_product_of_others");
  return arguments.forward(op, updates.to(multiplied_as(updates.scalar_type())))[0];
}

// The Jacobian is symmetric, so this serves both modes.
Tensor change_in_others(Arguments& arguments, const Tensor& factors, const Tensor& change) {
  const Tensor earlier = running_product(arguments, factors, {}, false),
               later = running_product(arguments, factors, {}, true);
  return running_product(arguments, factors, earlier.mul(change), false)
      .mul(later)
      .addcmul(running_product(arguments, factors, later.mul(change), true), earlier);
}

Results run_product_of_others_adjoint(Arguments& arguments) {
  return {change_in_others(arguments, like_data(arguments, "factors"), arguments.data())};
}

Tensor others_tangent(Arguments& arguments, const Tensor& tangent) {
  return change_in_others(arguments, arguments.data(), tangent);
}

// `starts` has, for each update, what its bin's product started from.
Results run_scatter_product_adjoint(Arguments& arguments) {
  static const auto gather = find_operator("_gather");
  const Tensor &grad = arguments.data(), &updates = arguments.tensor("updates");
  check_shape(arguments.op(), "grad", grad,
              Indexing(arguments).params_shape("updates", updates, arguments.sizes("axis_sizes")));
  Tensor shares = arguments.forward(gather, grad)[0];
  if (const Tensor starts = arguments.optional_tensor("starts"); starts.defined()) {
    check_shape(arguments.op(), "starts", starts, updates.sym_sizes());
    shares = shares.mul(starts);
  }
  return {others_of(arguments, updates).mul(shares).to(grad.dtype())};
}

Tensor scatter_product_tangent(Arguments& arguments, const Tensor& tangent) {
  static const auto sum = find_operator("_gather_adjoint");
  const Tensor& updates = arguments.data();
  return arguments.forward(sum, others_of(arguments, updates).mul(tangent))[0].to(updates.dtype());
}

// A change in a factor acts as a term would: that change, times the total that the factor met.
Tensor factors_tangent(Arguments& arguments, const Tensor& tangent) {
  const Tensor met = arguments.forward(arguments.handle(), arguments.data())[0];
  return running_product(arguments, arguments.data(), met.mul(tangent), arguments.flag("reversed"));
}

Results run_running_product_adjoint(Arguments& arguments) {
  const Tensor met = like_data(arguments, "result");
  like_data(arguments, "terms");
  const Tensor of_terms = running_product(arguments, like_data(arguments, "factors"),
                                          arguments.data(), !arguments.flag("reversed"));
  return {arguments.flag("of_factors") ? of_terms.mul(met) : of_terms};
}

template <bool kOfFactors>
Description describe_argument(Arguments&) {
  return {{"of_factors", kOfFactors}};
}

}  // namespace

Records product_records() {
  const std::string bins = c10::str(kIndexingSchema, ", int inner_dims, SymInt[] axis_sizes");
  const std::string steps = "Tensor factors, Tensor? terms, " + bins + ", bool reversed";
  return {
      {.schema = "_scatter_product(Tensor updates, " + bins + ") -> Tensor",
       .run = run_scatter_product,
       .dtypes = kFactorDtypes,
       .split = Split::bins,
       .derivative = Differentiable{{{"updates", "_scatter_product_adjoint", nullptr,
                                      scatter_product_tangent}}},
       .constant_tensors = {"indices"}},
      {.schema = "_scatter_product_adjoint(Tensor grad, Tensor updates, " + bins +
                 ", Tensor? starts=None) -> Tensor",
       .run = run_scatter_product_adjoint,
       .dtypes = kFloats,
       .split = Split::bins,
       .derivative = Composite{}},
      {.schema = "_product_of_others(Tensor factors, " + bins + ") -> Tensor",
       .run = run_product_of_others,
       .dtypes = kWideFloats,
       .split = Split::groups,
       .derivative =
           Differentiable{{{"factors", "_product_of_others_adjoint", nullptr, others_tangent}}},
       .constant_tensors = {"indices"}},
      {.schema = "_product_of_others_adjoint(Tensor grad, Tensor factors, " + bins + ") -> Tensor",
       .run = run_product_of_others_adjoint,
       .dtypes = kWideFloats,
       .split = Split::groups,
       .derivative = Composite{}},
      {.schema = "_running_product(" + steps + ") -> Tensor",
       .run = run_running_product,
       .dtypes = kWideFloats,
       .split = Split::groups,
       .derivative = Differentiable{{
           {"factors", "_running_product_adjoint", describe_argument<true>, factors_tangent},
           {"terms", "_running_product_adjoint", describe_argument<false>},
       }},
       .constant_tensors = {"indices"}},
      {.schema = "_running_product_adjoint(Tensor grad, Tensor result, " + steps +
                 ", bool of_factors) -> Tensor",
       .run = run_running_product_adjoint,
       .dtypes = kWideFloats,
       .split = Split::groups,
       .derivative = Composite{}},
  };
}

}  // namespace torch_ops
