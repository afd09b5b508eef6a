// The first step for edges: which node each has at one of its ends.
#pragma once

#include "core/edges.h"

namespace torch_ops::cuda {

// Writes a position on the end's axis, or kNowhere, for each edge. `order` is null, or lists each
// batch entry's edges by their numbers within it.
template <class Index>
void locate_end(const Edges& edges, const EdgeEnd& end, const Index* order, Index* positions);

// No index into these rows, or into the edges' weights, is larger.
inline int64_t largest_index(const Edges& edges, const EdgeEnd& end, const Rows& rows) {
  return greatest(edges.span(end, rows),
                  edges.batch * greatest(edges.count * edges.heads, end.nodes() + 1));
}

}  // namespace torch_ops::cuda
