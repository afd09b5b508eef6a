// The public scatters. Each mirrors a gather: an index check, and then a private operator.
#include "ops/index/bins.h"
#include "ops/records.h"

namespace torch_ops {
namespace {

Results scatter_with(Arguments& arguments, const Indexing& indexing, const RangeRule& rule,
                     c10::SymIntArrayRef sizes, bool returns_indices = false) {
  using enum Reduce;
  const Tensor& updates = arguments.data();
  const Reduce reduce = returns_indices
                            ? read_selection(arguments, updates.scalar_type())
                            : read_reduce(arguments, {sum, mean, max, min, last, logsumexp});
  return Bins(rule, indexing, "updates", updates, sizes).reduced(updates, reduce, returns_indices);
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

Results run_scatter_softmax(Arguments& arguments) {
  const Tensor &values = arguments.data(), &indices = arguments.tensor("indices");
  const RangeRule rule(arguments);
  CHECK_ARGUMENT(arguments.op(), indices.dim() == 1, "indices must be a vector, but has shape ",
                 indices.sym_sizes());
  const Indexing indexing =
      rule.indexing(indices, {.axis = read_element_axis(arguments, "values").axis});
  return {Bins(rule, indexing, "values", values, arguments["size"].toSymInt())
              .softmax(values, arguments.flag("log"))};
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
      {.schema = c10::str("scatter_softmax(Tensor values, Tensor indices, SymInt size, int axis=0, "
                          "*, bool log=False, ",
                          kRuleSchema, ") -> Tensor"),
       .run = run_scatter_softmax,
       .dtypes = kFloats,
       .split = Split::scatter,
       .derivative = Composite{}},
  };
}

}  // namespace torch_ops
