// Runs the kernels on a graph of real data. They see a row as [heads][width]: the axes that have
// weights of their own, and then those that share them. Tensors are permuted to that order, and
// copied only if their rows are then not contiguous.
#pragma once

#include "core/edges.h"
#include "ops/edges/graph.h"

namespace torch_ops {

// The results are dense and not empty. The first has the graph's dtype, and a second is for
// winners.
void reduce_messages_into(const Results& results, const Graph& graph, Statistic statistic);
void sum_reversed_into(const Tensor& result, const Graph& graph);
void dot_into(const Tensor& result, const Graph& graph);

}  // namespace torch_ops
