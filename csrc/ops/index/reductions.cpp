// The private operators that reduce the slices of a bag, or those that reach a bin. Given the
// indices, a sum, a mean and "last" are linear. A max or a min picks *winners*, and then is the
// gather of their elements.
#include <ATen/OpMathType.h>

#include "ops/index/moves.h"
#include "ops/index/options.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

// The values, and with `has_winners` where each came from.
Results reduce_into_new(const Tensor& data, const Indexing& indexing, c10::SymIntArrayRef shape,
                        Reduce reduce, bool has_winners = false) {
  const int64_t narrowest_integer = data.is_cpu() ? 4 : 8;  // that has a kernel with winners
  if (has_winners && !data.is_floating_point() && data.element_size() < narrowest_integer) {
    Results wide = reduce_into_new(data.to(at::kLong), indexing, shape, reduce, has_winners);
    return {wide[0].to(data.scalar_type()), wide[1]};
  }
  Results results{allocate(data, shape, data.scalar_type())};
  if (has_winners) results.push_back(allocate(data, shape, at::kLong));
  if (!needs_kernel(results[0])) return results;
  if (data.numel() == 0 || (indexing.has_bags && indexing.indices.numel() == 0)) {
    results[0].zero_();
    if (has_winners) results[1].fill_(-1);
  } else if (indexing.has_bags) {
    reduce_bags_into(results, indexing.for_kernels(data.sym_sizes()), data, statistic_of(reduce));
  } else if (reduce == Reduce::last) {
    keep_last_into(results[0], indexing.for_kernels(shape), data);
  } else {
    reduce_bins_into(results, indexing.for_kernels(shape), data, statistic_of(reduce));
  }
  return results;
}

// Gives each update its bin's gradient over the bin's count. The smaller of the two is divided.
void share_in_bins(const Tensor& result, const Indexing& indexing, const Tensor& grad) {
  const Tensor counts = count_in_bins(indexing, grad.sym_sizes());
  if (grad.numel() <= result.numel()) {
    gather_into(result, indexing, divided(grad, counts).to(grad.scalar_type()), /*checks=*/false);
    return;
  }
  const Tensor met =
      allocate(grad, indexing.result_shape(counts.sym_sizes()), counts.scalar_type());
  gather_into(met, indexing, counts, /*checks=*/false);
  gather_into(result, indexing, grad, /*checks=*/false);
  result.copy_(divided(result, met));
}

Results run_gather_sum(Arguments& arguments) {
  const Tensor& params = arguments.data();
  const Indexing indexing(arguments);
  const Reduce reduce = read_reduce(arguments, {Reduce::sum, Reduce::mean});
  return reduce_into_new(params, indexing, indexing.result_shape(params.sym_sizes()), reduce);
}

Results run_gather_sum_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  const Indexing given(arguments);
  const Reduce reduce = read_reduce(arguments, {Reduce::sum, Reduce::mean});
  const Sizes shape = given.params_shape("grad", grad, arguments.sizes("axis_sizes"));
  const at::ScalarType dtype = grad.scalar_type();

  const Tensor sums =
      allocate(grad, shape, reduce == Reduce::mean ? at::toOpMathType(dtype) : dtype);
  if (needs_kernel(sums)) {
    const Indexing indexing = given.for_kernels(shape);
    sum_into(sums, indexing,
             reduce == Reduce::mean ? divided(grad, count_in_bags(indexing, shape)) : grad);
  }
  return {sums.to(dtype)};
}

template <bool kHasWinners>
Results run_gather_extreme(Arguments& arguments) {
  const Tensor& params = arguments.data();
  const Indexing indexing(arguments);
  const Reduce reduce = read_reduce(arguments, {Reduce::max, Reduce::min});
  return reduce_into_new(params, indexing, indexing.result_shape(params.sym_sizes()), reduce,
                         kHasWinners);
}

Results run_linear_scatter(Arguments& arguments) {
  const Tensor& updates = arguments.data();
  const Indexing indexing(arguments);
  const Reduce reduce = read_reduce(arguments, {Reduce::mean, Reduce::last});
  const Sizes shape = indexing.params_shape("updates", updates, arguments.sizes("axis_sizes"));
  return reduce_into_new(updates, indexing, shape, reduce);
}

// Its data are the gradient, and are named for their shape.
Results run_linear_scatter_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  const Indexing given(arguments);
  const Reduce reduce = read_reduce(arguments, {Reduce::mean, Reduce::last});
  const Sizes shape = given.result_shape(grad.sym_sizes());
  const Tensor result = allocate(grad, shape, grad.scalar_type());
  check_shape(arguments.op(), "params", grad,
              given.params_shape("params", result, arguments.sizes("axis_sizes")));
  if (!needs_kernel(result)) return {result};
  if (grad.numel() == 0) return {result.zero_()};

  const Indexing indexing = given.for_kernels(grad.sym_sizes());
  if (reduce == Reduce::mean) {
    share_in_bins(result, indexing, grad);
  } else {
    const Tensor tables = densify(grad);
    kernels_for(grad).scatter_last_adjoint(
        indexing.geometry(tables), grad.element_size(), tables.const_data_ptr(),
        indexing.indices.const_data_ptr(), result.mutable_data_ptr());
  }
  return {result};
}

template <bool kHasWinners>
Results run_scatter_extreme(Arguments& arguments) {
  const Tensor& updates = arguments.data();
  const Indexing indexing(arguments);
  const Reduce reduce = read_reduce(arguments, {Reduce::max, Reduce::min});
  CHECK_ARGUMENT(arguments.op(), indexing.picked_axes().size() == 1, "indices of shape ",
                 indexing.indices.sym_sizes(), " must have their lookups along one axis");
  const Sizes shape = indexing.params_shape("updates", updates, arguments.sizes("axis_sizes"));
  return reduce_into_new(updates, indexing, shape, reduce, kHasWinners);
}

Description describe_winners(Arguments& arguments) {
  const int64_t axis = arguments.integer("axis");
  return {{"batch_dims", axis},
          {"inner_dims", arguments.data().dim() - 1 - axis},
          {"tuples", false},
          {"clamp", false},
          {"wrap_negative", false}};
}

}  // namespace

Records index_reduction_records() {
  const std::string bags = c10::str(kBagsSchema, ", str reduce");
  const std::string bins =
      c10::str(kIndexingSchema, ", int inner_dims, SymInt[] axis_sizes, str reduce");
  return {
      {.schema = "_gather_sum(Tensor params, " + bags + ") -> Tensor",
       .run = run_gather_sum,
       .dtypes = kSumDtypes,
       .split = Split::gather,
       .derivative = linear_in("params", "_gather_sum_adjoint", describe_params),
       .constant_tensors = {"indices", "offsets"}},
      {.schema = "_gather_sum_adjoint(Tensor grad, " + bags + ", SymInt[] axis_sizes) -> Tensor",
       .run = run_gather_sum_adjoint,
       .dtypes = kSumDtypes,
       .split = Split::scatter,
       .derivative = linear_in("grad", "_gather_sum"),
       .constant_tensors = {"indices", "offsets"}},
      {.schema = "_gather_extreme(Tensor params, " + bags + ") -> Tensor",
       .run = run_gather_extreme<false>,
       .dtypes = kOrderedDtypes,
       .split = Split::gather,
       .derivative = Selection{"_gather_extreme_with_winners"},
       .constant_tensors = {"indices", "offsets"}},
      {.schema = "_gather_extreme_with_winners(Tensor params, " + bags + ") -> (Tensor, Tensor)",
       .run = run_gather_extreme<true>,
       .dtypes = kFloats,
       .split = Split::gather,
       .derivative = Recording{"_gather", describe_winners},
       .constant_tensors = {"indices", "offsets"},
       .known_as = "_gather_extreme"},
      {.schema = "_scatter(Tensor updates, " + bins + ") -> Tensor",
       .run = run_linear_scatter,
       .dtypes = kUnquantizedDtypes,
       .split = Split::bins,
       .derivative = linear_in("updates", "_scatter_adjoint"),
       .constant_tensors = {"indices"}},
      {.schema = "_scatter_adjoint(Tensor params, " + bins + ") -> Tensor",
       .run = run_linear_scatter_adjoint,
       .dtypes = kUnquantizedDtypes,
       .split = Split::bins,
       .derivative = linear_in("params", "_scatter"),
       .constant_tensors = {"indices"}},
      {.schema = "_scatter_extreme(Tensor updates, " + bins + ") -> Tensor",
       .run = run_scatter_extreme<false>,
       .dtypes = kOrderedDtypes,
       .split = Split::bins,
       .derivative = Selection{"_scatter_extreme_with_winners"},
       .constant_tensors = {"indices"}},
      {.schema = "_scatter_extreme_with_winners(Tensor updates, " + bins + ") -> (Tensor, Tensor)",
       .run = run_scatter_extreme<true>,
       .dtypes = kOrderedDtypes,
       .split = Split::bins,
       // An update belongs to one bin, and so cannot win twice.
       .derivative = Recording{"_gather", describe_winners, /*adjoint_flag=*/"distinct"},
       .constant_tensors = {"indices"},
       .known_as = "_scatter_extreme"},
  };
}

}  // namespace torch_ops
