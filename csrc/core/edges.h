// A graph whose edges each carry a *message*: a row of one table, times a weight. The sum
//
//     over edges e and components c of   params[source e][c] * weight(e, c) * grad[target e][c]
//
// is linear in each of its three arrays. Leaving out `grad` gives the sum of the messages at each
// target, leaving out `params` gives its transpose, and leaving out the weights gives a dot product
// for each edge. So those three are each other's derivatives, and none of them holds the messages.
#pragma once

#include "core/gates.h"
#include "core/gather_geometry.h"

namespace torch_ops {

// A table for each batch entry. A row is contiguous, and strides are in elements.
struct Rows {
  const void* data = nullptr;
  int64_t batch_stride = 0, stride = 0;
};

// Where the edges start, or where they end.
struct EdgeEnd {
  IndexRule rule;  // with one axis, of stride 1
  // Without indices, the edges come in a bag for each node. Those are of one size, unless there are
  // bag offsets as for Kernels::gather_reduce. Only the targets can be given so.
  const void* indices = nullptr;
  const int64_t* bag_offsets = nullptr;

  TORCH_OPS_INLINE int64_t nodes() const { return rule.axes.sizes[0]; }
  TORCH_OPS_INLINE bool has_bags() const { return indices == nullptr; }
};

// An edge with an end that points nowhere is skipped.
struct Edges {
  int64_t batch, count;  // edges in each batch entry
  int64_t heads, width;  // a row is [heads][width], and an edge has a weight for each head
  EdgeEnd source, target;
  int64_t period = count;  // a winner is named by its edge's number modulo this

  // An edge's weight is the product of these three, of which each may be absent.
  const void* weights = nullptr;  // [batch][count][heads]
  const void* scales = nullptr;   // [batch][targets], as float32 if the rows have 16 bits
  Gate gate = Gate::none;

  // The forward pass that the gate looks at: its rows, its weights if it had any, and its results.
  Rows gate_params;
  const void* gate_weights = nullptr;
  Rows gate_results;

  TORCH_OPS_INLINE int64_t row_size() const { return heads * width; }

  // From the first element of an end's rows to beyond their last.
  TORCH_OPS_INLINE int64_t span(const EdgeEnd& end, const Rows& rows) const {
    return (batch - 1) * rows.batch_stride + (end.nodes() - 1) * rows.stride + row_size();
  }

  // The bags of `rows` that a reduction reads, once the edges are in order of the end `to`.
  TORCH_OPS_INLINE GatherGeometry as_bags(const EdgeEnd& from, const Rows& rows,
                                          const EdgeEnd& to) const {
    GatherGeometry bags{.index = from.rule, .lookups = count, .bags = to.nodes()};
    bags.batch.append(batch, rows.batch_stride);
    bags.index.axes.strides[0] = rows.stride;
    bags.slice.append(row_size(), 1);
    return bags;
  }

  // The scatter that puts them in that order.
  TORCH_OPS_INLINE GatherGeometry as_scatter(const EdgeEnd& to) const {
    GatherGeometry scatter{.index = to.rule, .lookups = count};
    scatter.batch.append(batch, to.nodes());
    return scatter;
  }
};

}  // namespace torch_ops
