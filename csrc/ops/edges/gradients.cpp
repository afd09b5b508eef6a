#include "ops/edges/gradients.h"

#include <ATen/ops/arange.h>

#include "ops/edges/graph.h"

namespace torch_ops {
namespace {

// Either may be absent.
Tensor product_of(const Tensor& first, const Tensor& second) {
  return !first.defined() ? second : !second.defined() ? first : first.mul(second);
}

// A gate's params or weights, as a factor. Where one is not finite, its gate is NaN anyway, or else
// closed, and must not be opened by a NaN.
Tensor finite(const Tensor& factor) {
  return factor.defined() ? factor.nan_to_num(0, 0, 0) : factor;
}

// A call of `op` in which params and weights are multiplied by these. Of the two, one that it does
// not take is its result.
Tensor call_scaled(const OperatorHandle& op, Arguments& arguments, const Tensor& of_params,
                   const Tensor& of_weights) {
  Description given;
  Tensor of_result;
  for (const auto& [name, factor] :
       {std::pair("params", of_params), std::pair("weights", of_weights)}) {
    const Tensor own = arguments.find(name) != nullptr ? arguments.optional_tensor(name) : Tensor();
    if (op.schema().argumentIndexWithName(name)) {
      given.push_back({name, or_none(product_of(own, factor))});
    } else {
      of_result = factor;
    }
  }
  return product_of(call(op, arguments.passed_by_name(op, given))[0], of_result);
}

// Gives each edge a source of its own, whose gradient is then that edge's entry.
Tensor sparse_gradient(Arguments& arguments, const Graph& graph, const Tensor& of_params,
                       const Tensor& of_weights) {
  static const auto adjoint = find_operator("_edge_sum_adjoint");
  static const auto gather = find_operator("_gather");
  static const auto gather_adjoint = find_operator("_sparse_gather_adjoint");
  const Tensor& sources = graph.source.indices;
  const Indexing rows(arguments.op(), sources.flatten(),
                      {.clamp = graph.source.clamp, .wrap_negative = graph.source.wrap_negative});
  auto named = rows.arguments();
  const auto gathered = [&](const Tensor& table) {
    return table.defined() ? call(gather, table, named)[0] : table;
  };
  Sizes axis_sizes = graph.axis_sizes;
  axis_sizes[0] = sources.sym_numel();
  const Tensor numbers = at::arange(axis_sizes[0], sources.options().dtype(at::kLong));
  const Tensor entries =
      arguments.forward(adjoint, graph.grad,
                        {{"weights", or_none(product_of(graph.weights, of_weights))},
                         {"sources", numbers.view_as(sources)},
                         {"axis_sizes", c10::SymIntArrayRef(axis_sizes)},
                         {"gate_params", or_none(gathered(graph.gate_params))},
                         {"sparse_grad", false}})[0];
  const Tensor scaled = product_of(entries, gathered(of_params));
  named.push_back({"axis_sizes", c10::SymIntArrayRef(graph.axis_sizes[0])});
  return call(gather_adjoint, scaled, named)[0];
}

Results params_gradient(Arguments& arguments, const Tensor& of_params, const Tensor& of_weights) {
  static const auto adjoint = find_operator("_edge_sum_adjoint");
  // vmap moves the sources off axis 0, where no gradient can be sparse.
  if (arguments.flag("sparse_grad") && arguments.integer("axis") == 0)
    return {
        sparse_gradient(arguments, Graph(arguments, Shaped::as_results), of_params, of_weights)};
  return {call_scaled(adjoint, arguments, of_params, of_weights)};
}

}  // namespace

Results run_params_gradient(Arguments& arguments) {
  return params_gradient(arguments, {}, {});
}

Results run_gate_params_gradient(Arguments& arguments) {
  const Graph graph(arguments, Shaped::as_results);
  return params_gradient(arguments, graph.params, finite(graph.gate_weights));
}

Results run_gate_weights_gradient(Arguments& arguments) {
  static const auto dot = find_operator("_edge_dot");
  const Graph graph(arguments, Shaped::as_results);
  return {call_scaled(dot, arguments, finite(arguments.tensor("gate_params")), graph.weights)};
}

Tensor along_gate_params(Arguments& arguments, const Tensor& tangent) {
  return call_scaled(arguments.handle(), arguments, tangent,
                     finite(arguments.optional_tensor("gate_weights")));
}

Tensor along_gate_weights(Arguments& arguments, const Tensor& tangent) {
  return call_scaled(arguments.handle(), arguments, finite(arguments.tensor("gate_params")),
                     tangent);
}

}  // namespace torch_ops
