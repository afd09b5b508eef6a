// The one place that chooses how a pooling call runs.
#pragma once

#include "cpu/pool/costs.h"

namespace torch_ops::cpu {

// The choice sets the order of sums, so it never depends on the number of threads.
Strategy choose_strategy(const TilePlan& plan, bool has_rows);

}  // namespace torch_ops::cpu
