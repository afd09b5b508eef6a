// The private operators on edges. The sum of messages, its transpose and the dot products are each
// other's adjoints. A maximum is that sum behind a gate, once its choices are known.
#include "ops/edges/gradients.h"
#include "ops/edges/launch.h"
#include "ops/index/options.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

Tensor allocate_for(const Graph& graph, Shaped shaped) {
  return allocate(graph.source.indices, graph.shape(shaped), graph.dtype);
}

Results run_edge_sum(Arguments& arguments) {
  const Graph graph(arguments, Shaped::as_params);
  Results results{allocate_for(graph, Shaped::as_results)};
  if (needs_kernel(results[0])) reduce_messages_into(results, graph, Statistic::sum);
  return results;
}

Results run_edge_sum_adjoint(Arguments& arguments) {
  const Graph graph(arguments, Shaped::as_results);
  const Tensor result = allocate_for(graph, Shaped::as_params);
  if (needs_kernel(result)) sum_reversed_into(result, graph);
  return {result};
}

Results run_edge_dot(Arguments& arguments) {
  const Graph graph(arguments, Shaped::as_params);
  const Tensor result = allocate_for(graph, Shaped::as_weights);
  if (needs_kernel(result)) dot_into(result, graph);
  return {result};
}

// The choices are the winners or, where ties are shared, a copy of the result.
template <bool kHasChoices>
Results run_edge_extreme(Arguments& arguments) {
  const Graph graph(arguments, Shaped::as_params);
  const Reduce reduce = read_reduce(arguments, {Reduce::max, Reduce::min});
  const bool shares_ties = arguments.flag("shares_ties");
  TORCH_CHECK_TYPE(
      !graph.weights.defined() || graph.dtype == at::kBool || c10::isSignedType(graph.dtype),
      arguments.op(), ": a max or a min with weights needs a signed dtype, but has ",
      name_of(graph.dtype));
  Results results{allocate_for(graph, Shaped::as_results)};
  if (kHasChoices && !shares_ties)
    results.push_back(allocate(results[0], results[0].sym_sizes(), at::kLong));
  if (needs_kernel(results[0]))
    reduce_messages_into(results, graph, reduce == Reduce::max ? Statistic::max : Statistic::min);
  if (kHasChoices && shares_ties)
    results.push_back(allocate_for(graph, Shaped::as_results).copy_(results[0]));
  return results;
}

Description describe_gate(Arguments& arguments) {
  if (!arguments.flag("shares_ties")) return {{"gate", "winners"}};
  const Tensor weights = arguments.optional_tensor("weights");
  return {{"gate", "ties"},
          {"gate_params", arguments.data().detach()},
          {"gate_weights", weights.defined() ? IValue(weights.detach()) : IValue()}};
}

}  // namespace

Records edge_primitive_records() {
  const auto schema = [](const char* head) {
    return c10::str(head, ", ", kGraphSchema, ", ", kFactorsSchema, ") -> Tensor");
  };
  const auto trilinear = [&](const char* head, Implementation run, Adjoint first, Adjoint second) {
    return Record{
        .schema = schema(head),
        .run = run,
        .dtypes = kMessageDtypes,
        .split = Split::edges,
        .derivative =
            Differentiable{
                {first,
                 second,
                 {"gate_params", "_edge_gate_params_gradient", nullptr, along_gate_params},
                 {"gate_weights", "_edge_gate_weights_gradient", nullptr, along_gate_weights}}},
        .constant_tensors = {"gate_results", "sources", "targets", "offsets", "counts"}};
  };
  const auto composite = [&](const char* head, Implementation run) {
    return Record{.schema = schema(head),
                  .run = run,
                  .dtypes = kMessageDtypes,
                  .split = Split::edges,
                  .derivative = Composite{}};
  };
  const auto extreme = [](const char* name, const char* results, Implementation run,
                          Derivative derivative) {
    return Record{.schema = c10::str(name, "(Tensor params, Tensor? weights, ", kGraphSchema,
                                     ", str reduce, bool shares_ties) -> ", results),
                  .run = run,
                  .dtypes = kMessageDtypes,
                  .split = Split::edges,
                  .derivative = std::move(derivative),
                  .constant_tensors = {"sources", "targets", "offsets"},
                  .known_as = "_edge_extreme"};
  };
  const Adjoint of_params{"params", "_edge_params_gradient"}, of_weights{"weights", "_edge_dot"},
      of_grad{"grad", "_edge_sum"};
  return {
      trilinear("_edge_sum(Tensor params, Tensor? weights", run_edge_sum, of_params, of_weights),
      trilinear("_edge_sum_adjoint(Tensor grad, Tensor? weights", run_edge_sum_adjoint, of_grad,
                of_weights),
      trilinear("_edge_dot(Tensor params, Tensor grad", run_edge_dot, of_params, of_grad),
      composite("_edge_params_gradient(Tensor grad, Tensor? weights", run_params_gradient),
      composite("_edge_gate_params_gradient(Tensor grad, Tensor params, Tensor? weights",
                run_gate_params_gradient),
      composite("_edge_gate_weights_gradient(Tensor grad, Tensor params, Tensor? weights",
                run_gate_weights_gradient),
      extreme("_edge_extreme", "Tensor", run_edge_extreme<false>,
              Selection{"_edge_extreme_with_choices"}),
      extreme("_edge_extreme_with_choices", "(Tensor, Tensor)", run_edge_extreme<true>,
              Recording{"_edge_sum", describe_gate}),
  };
}

}  // namespace torch_ops
