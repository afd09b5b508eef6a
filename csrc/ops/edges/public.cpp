// The public operators that gather and reduce in one pass.
#include "ops/edges/messages.h"
#include "ops/records.h"

namespace torch_ops {
namespace {

int64_t read_node_axis(Arguments& arguments, std::string_view name) {
  const int64_t rank = arguments.data().dim(), axis = arguments.integer("axis");
  CHECK_ARGUMENT(arguments.op(), axis >= -rank && axis < rank, "axis ", axis,
                 " is out of range for ", name, " of shape ", arguments.data().sym_sizes());
  return axis < 0 ? axis + rank : axis;
}

// With `must_select`, only a max or a min will do.
Reduce read_message_reduce(Arguments& arguments, const Tensor& weights, bool must_select) {
  using enum Reduce;
  const at::ScalarType dtype = promoted_dtype(arguments, weights);
  return must_select ? read_selection(arguments, dtype)
                     : read_reduce(arguments, {sum, mean, max, min, logsumexp}, dtype);
}

template <bool kReturnsIndices>
Results run_gather_reduce(Arguments& arguments) {
  static const auto linear = find_operator("_gather_sum");
  static const auto extreme = find_operator("_gather_extreme");
  const Tensor &params = arguments.data(), weights = arguments.optional_tensor("weights");
  const Reduce reduce = read_message_reduce(arguments, weights, kReturnsIndices);
  const RangeRule rule(arguments);
  IndexingOptions options = read_gather_axes(arguments);
  options.has_bags = true;
  options.offsets = arguments.optional_tensor("offsets");
  CHECK_ARGUMENT(arguments.op(), !options.offsets.defined() || options.batch_dims == 0,
                 "with offsets, batch_dims must be 0, but got ", options.batch_dims);
  const Indexing indexing = rule.indexing(arguments.tensor("indices"), std::move(options));
  const bool sparse_grad = arguments.flag("sparse_grad");
  if (kReturnsIndices || weights.defined() || sparse_grad || reduce == Reduce::logsumexp)
    return Messages(rule, params, weights, indexing, {}, 0, sparse_grad)
        .reduced(reduce, kReturnsIndices);

  // Plain bags have operators of their own, which read any strides and dtype in place.
  indexing.result_shape(params.sym_sizes());  // bad shapes are refused before bad indices
  auto named = rule.checked(indexing, params, indexing.axis_sizes(params.sym_sizes())).arguments();
  named.push_back(reduce_argument(reduce));
  return call(is_extreme(reduce) ? extreme : linear, params, named);
}

template <bool kReturnsIndices, Ties kTies = Ties::first>
Results run_gather_scatter(Arguments& arguments) {
  const Tensor weights = arguments.optional_tensor("weights");
  const Reduce reduce = read_message_reduce(arguments, weights, kReturnsIndices);
  const RangeRule rule(arguments);
  const int64_t axis = read_node_axis(arguments, "params");
  const auto end = [&](std::string_view name) {
    return rule.indexing(arguments.tensor(name), {.axis = axis, .name = name});
  };
  const Indexing source = end("sources"), target = end("targets");
  return Messages(rule, arguments.data(), weights, source, target, arguments["size"].toSymInt())
      .reduced(reduce, kReturnsIndices, kTies);
}

Results run_gather_dot(Arguments& arguments) {
  const std::string_view op = arguments.op();
  const Tensor &a = arguments.data(), &b = arguments.tensor("b");
  kSumDtypes.check(op, b);
  const RangeRule rule(arguments);
  const int64_t axis = read_node_axis(arguments, "a");
  CHECK_ARGUMENT(op, axis < a.dim() - 1,
                 "axis must not be the last of a, which is summed over, but a has shape ",
                 a.sym_sizes());
  Sizes expected(a.sym_sizes());
  if (b.dim() == a.dim()) expected[axis] = b.sym_size(axis);
  CHECK_ARGUMENT(op, has_shape(b, expected),
                 "a and b must have the same size on every axis but axis ", axis,
                 ", but have shapes ", a.sym_sizes(), " and ", b.sym_sizes());
  const auto end = [&](std::string_view name) {
    return rule.indexing(arguments.tensor(name), {.axis = axis, .name = name});
  };
  const Indexing source = end("a_indices"), target = end("b_indices");
  return {Messages(rule, a, source, b, target).dot(b)};
}

}  // namespace

Records message_records() {
  const auto record = [](std::string schema, Implementation run, Split split,
                         Dtypes dtypes = kReducibleDtypes) {
    return Record{.schema = std::move(schema),
                  .run = run,
                  .dtypes = dtypes,
                  .split = split,
                  .derivative = Composite{}};
  };
  const auto bags = [](const char* name, const char* reduce, const char* results) {
    return c10::str(
        name, "(Tensor params, Tensor indices, int? axis=None, int batch_dims=0, *, str reduce=\"",
        reduce, "\", Tensor? offsets=None, ", kRuleSchema,
        ", Tensor? weights=None, bool sparse_grad=False) -> ", results);
  };
  const auto edges = [](const char* name, const char* reduce, const char* results) {
    return c10::str(name,
                    "(Tensor params, Tensor sources, Tensor targets, SymInt size, int axis=0, *, "
                    "Tensor? weights=None, str reduce=\"",
                    reduce, "\", ", kRuleSchema, ") -> ", results);
  };
  return {
      record(bags("gather_reduce", "sum", "Tensor"), run_gather_reduce<false>, Split::gather),
      record(bags("gather_reduce_with_indices", "max", "(Tensor, Tensor)"), run_gather_reduce<true>,
             Split::gather, kOrderedDtypes),
      record(edges("gather_scatter", "sum", "Tensor"), run_gather_scatter<false>, Split::edges),
      record(edges("gather_scatter_with_indices", "max", "(Tensor, Tensor)"),
             run_gather_scatter<true>, Split::edges, kOrderedDtypes),
      // To stand in for stock's scatter_reduce, whose tied maxima share their gradient.
      record(edges("_gather_scatter_sharing_ties", "max", "Tensor"),
             run_gather_scatter<false, Ties::shared>, Split::edges, kFloats),
      record(
          c10::str(
              "gather_dot(Tensor a, Tensor a_indices, Tensor b, Tensor b_indices, int axis=0, *, ",
              kRuleSchema, ") -> Tensor"),
          run_gather_dot, Split::edges, kSumDtypes),
  };
}

}  // namespace torch_ops
