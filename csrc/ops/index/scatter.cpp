// The public scatters. Each mirrors a gather: an index check, and then a private operator.
#include <ATen/OpMathType.h>

#include "ops/index/exponentials.h"
#include "ops/index/options.h"
#include "ops/records.h"

namespace torch_ops {
namespace {

// Calls the private operator of any reduction but logsumexp.
Results reduce_in_bins(Indexing indexing, c10::SymIntArrayRef sizes, Tensor updates, Reduce reduce,
                       bool returns_indices = false) {
  static const auto sum = find_operator("_gather_adjoint");
  static const auto linear = find_operator("_scatter");
  static const auto extreme = find_operator("_scatter_extreme");
  static const auto with_winners = find_operator("_scatter_extreme_with_winners");
  if (is_extreme(reduce)) {
    // Its winners are positions along one axis of the updates.
    const auto merge_lookups = [count = indexing.picked_axes().size()](const Tensor& tensor,
                                                                       int64_t first) {
      return count == 0 ? tensor.unsqueeze(first) : tensor.flatten(first, first + count - 1);
    };
    indexing.indices = merge_lookups(indexing.indices, indexing.batch_dims);
    updates = merge_lookups(updates, indexing.axis);
  }
  auto named = indexing.arguments();
  named.push_back({"axis_sizes", sizes});
  if (reduce == Reduce::sum) return call(sum, updates, named);
  named.push_back(reduce_argument(reduce));
  return call(returns_indices      ? with_winners
              : is_extreme(reduce) ? extreme
                                   : linear,
              updates, named);
}

Tensor log_sum_exp_in_bins(const Indexing& indexing, c10::SymIntArrayRef sizes,
                           const Tensor& updates, bool skips) {
  static const auto gather = find_operator("_gather");
  const auto spread = [&](const Tensor& table) {
    return call(gather, table, indexing.arguments())[0];
  };
  const Tensor values = updates.to(at::toOpMathType(updates.scalar_type()));
  const Tensor shifts =
      shifts_from(reduce_in_bins(indexing, sizes, values.detach(), Reduce::max)[0]);
  Tensor shifted = values.sub(spread(shifts));
  if (skips) {  // a skipped value has no shift, and its overflow would make its gradient NaN
    const Tensor yes = shifts.new_ones({}, shifts.options().dtype(at::kBool));
    shifted = shifted.masked_fill(spread(yes.expand_as(shifts)).logical_not(), -kInfinity);
  }
  return shifted_log(reduce_in_bins(indexing, sizes, shifted.exp(), Reduce::sum)[0], shifts)
      .to(updates.scalar_type());
}

Results scatter_with(Arguments& arguments, const Indexing& given, const RangeRule& rule,
                     c10::SymIntArrayRef sizes, bool returns_indices = false) {
  using enum Reduce;
  const Tensor& updates = arguments.data();
  const Reduce reduce = returns_indices
                            ? read_selection(arguments, updates.scalar_type())
                            : read_reduce(arguments, {sum, mean, max, min, last, logsumexp});
  // An error gives its position in the indices as the caller shaped them.
  const Indexing indexing = rule.checked_for_scatter(given, "updates", updates, sizes);
  if (reduce == logsumexp) return {log_sum_exp_in_bins(indexing, sizes, updates, rule.skips())};
  return reduce_in_bins(indexing, sizes, updates, reduce, returns_indices);
}

template <bool kReturnsIndices>
Results run_scatter(Arguments& arguments) {
  const Tensor& updates = arguments.data();
  const Tensor& indices = arguments.tensor("indices");
  const RangeRule rule(arguments);
  CHECK_ARGUMENT(arguments.op(), updates.dim() >= indices.dim(), "updates of shape ",
                 updates.sym_sizes(), " must have every axis of indices, whose shape is ",
                 indices.sym_sizes());
  const IndexingOptions axes = read_axes(arguments, "updates", [&](int64_t batch_dims) {
    return updates.dim() - (indices.dim() - batch_dims) + 1;
  });
  return scatter_with(arguments, rule.indexing(indices, axes), rule, arguments["size"].toSymInt(),
                      kReturnsIndices);
}

Results run_scatter_nd(Arguments& arguments) {
  const int64_t batch_dims = arguments.integer("batch_dims");
  const Sizes size = arguments.sizes("size");
  const RangeRule rule(arguments);
  const Indexing indexing = rule.indexing(
      arguments.tensor("indices"), {.axis = batch_dims, .batch_dims = batch_dims, .tuples = true});
  const SymInt coordinates = indexing.indices.sym_size(-1);
  CHECK_ARGUMENT(arguments.op(), coordinates.sym_eq(std::ssize(size)),
                 "size must have one value for each of the ", coordinates,
                 " coordinates of an index, and none for the other axes, but got ",
                 c10::SymIntArrayRef(size));
  return scatter_with(arguments, indexing, rule, size);
}

template <bool kReturnsIndices>
Results run_scatter_elements(Arguments& arguments) {
  const Tensor& updates = arguments.data();
  const Tensor& indices = arguments.tensor("indices");
  const RangeRule rule(arguments);
  check_shape(arguments.op(), "indices", indices, updates.sym_sizes());
  const Indexing indexing = rule.indexing(indices, read_element_axis(arguments, "updates"));
  return scatter_with(arguments, indexing, rule, arguments["size"].toSymInt(), kReturnsIndices);
}

}  // namespace

Records scatter_records() {
  const auto record = [](const char* name, const char* where, Implementation run) {
    const bool selects = std::string_view(name).ends_with("_with_indices");
    return Record{.schema = c10::str(name, "(Tensor updates, Tensor indices, ", where,
                                     ", *, str reduce=\"", selects ? "max" : "sum", "\", ",
                                     kRuleSchema, ") -> ", selects ? "(Tensor, Tensor)" : "Tensor"),
                  .run = run,
                  .dtypes = selects ? kOrderedDtypes : kUnquantizedDtypes,
                  .split = Split::scatter,
                  .derivative = Composite{}};
  };
  const char* const slices = "SymInt size, int? axis=None, int batch_dims=0";
  const char* const elements = "SymInt size, int axis=0";
  return {
      record("scatter", slices, run_scatter<false>),
      record("scatter_with_indices", slices, run_scatter<true>),
      record("scatter_nd", "SymInt[] size, int batch_dims=0", run_scatter_nd),
      record("scatter_elements", elements, run_scatter_elements<false>),
      record("scatter_elements_with_indices", elements, run_scatter_elements<true>),
  };
}

}  // namespace torch_ops
