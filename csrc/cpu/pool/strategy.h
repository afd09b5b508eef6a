// The one place that chooses how a pooling call runs.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/job.h"

namespace torch_ops::cpu {

// The direct strategy keeps lists of at most this many taps.
inline constexpr int64_t kDirectListTaps = 128;

// What is compiled for a kind of data, besides the direct and the general strategies.
struct Repertoire {
  bool has_staged = true;
  bool has_sliding = false;
  bool has_tabled = false;
  size_t row_windows = 0;  // how many of kRowWindows
};

// The choice sets the order of sums, so it never depends on the number of threads.
Strategy choose_strategy(const PoolJob& job, Repertoire repertoire = {});

}  // namespace torch_ops::cpu
