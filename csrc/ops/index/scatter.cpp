// The public scatters. Each mirrors a gather: an index check, and then a private operator.
#include "ops/index/options.h"
#include "ops/records.h"

namespace torch_ops {
namespace {

Results scatter_with(Arguments& arguments, const Indexing& indexing, const RangeRule& rule,
                     c10::SymIntArrayRef sizes) {
  static const auto sum = find_operator("_gather_adjoint");
  static const auto linear = find_operator("_scatter");
  static const auto extreme = find_operator("_scatter_extreme");
  const Tensor& updates = arguments.data();
  const Reduce reduce =
      read_reduce(arguments, {Reduce::sum, Reduce::mean, Reduce::max, Reduce::min, Reduce::last});
  for (const SymInt& size : sizes)
    CHECK_ARGUMENT(arguments.op(), size.sym_ge(0), "size must not be negative, but got ", size);
  indexing.params_shape("updates", updates, sizes);  // bad shapes are refused before bad indices

  // An error gives its position in the indices as the caller shaped them.
  auto named = rule.arguments(indexing, updates, sizes);
  named.push_back({"axis_sizes", sizes});
  if (reduce == Reduce::sum) return call(sum, updates, named);
  named.push_back(reduce_argument(reduce));
  if (!is_extreme(reduce)) return call(linear, updates, named);

  // An extreme's winners are positions along one axis of the updates.
  const int64_t count = indexing.picked_axes().size();
  const auto merge_lookups = [=](const Tensor& tensor, int64_t first) {
    return count == 0 ? tensor.unsqueeze(first) : tensor.flatten(first, first + count - 1);
  };
  IValue& indices = std::ranges::find(named, "indices", &Named::name)->value;
  indices = merge_lookups(indices.toTensor(), indexing.batch_dims);
  return call(extreme, merge_lookups(updates, indexing.axis), named);
}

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
  return scatter_with(arguments, rule.indexing(indices, axes), rule, arguments["size"].toSymInt());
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

Results run_scatter_elements(Arguments& arguments) {
  const Tensor& updates = arguments.data();
  const Tensor& indices = arguments.tensor("indices");
  const RangeRule rule(arguments);
  check_shape(arguments.op(), "indices", indices, updates.sym_sizes());
  const Indexing indexing = rule.indexing(indices, read_element_axis(arguments, "updates"));
  return scatter_with(arguments, indexing, rule, arguments["size"].toSymInt());
}

}  // namespace

Records scatter_records() {
  const auto record = [](const char* name, const char* where, Implementation run) {
    return Record{.schema = c10::str(name, "(Tensor updates, Tensor indices, ", where,
                                     ", *, str reduce=\"sum\", ", kRuleSchema, ") -> Tensor"),
                  .run = run,
                  .dtypes = kUnquantizedDtypes,
                  .split = Split::scatter,
                  .derivative = Composite{}};
  };
  return {
      record("scatter", "SymInt size, int? axis=None, int batch_dims=0", run_scatter),
      record("scatter_nd", "SymInt[] size, int batch_dims=0", run_scatter_nd),
      record("scatter_elements", "SymInt size, int axis=0", run_scatter_elements),
  };
}

}  // namespace torch_ops
