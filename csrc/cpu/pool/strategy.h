// The one place that chooses how a pooling call runs.
#pragma once

#include "cpu/pool/costs.h"

namespace torch_ops::cpu {

// What is compiled for a kind of data, besides the direct strategy.
struct Repertoire {
  bool has_staged_and_global = true;
  size_t row_windows = 0;  // how many of kRowWindows
};

// Asked first, of a forward call or of an average's adjoint. `lanes` are the other strategies'.
bool takes_axes(const PoolGeometry& geometry, Direction direction, int64_t lanes);

// The choice sets the order of sums, so it never depends on the number of threads.
Strategy choose_strategy(const TilePlan& plan, Repertoire repertoire = {});

}  // namespace torch_ops::cpu
