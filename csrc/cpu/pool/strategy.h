// The one place that chooses how a pooling call runs.
#pragma once

#include "cpu/pool/costs.h"
#include "cpu/pool/rows/windows.h"

namespace torch_ops::cpu {

// The strategies that are compiled for a reducer and an element type. Each set holds the one
// before.
enum class Repertoire : uint8_t {
  direct,
  without_rows,
  common_rows,  // with the first kCommonRowWindows
  all,
};

constexpr int row_window_count(Repertoire repertoire) {
  if (repertoire == Repertoire::all) return std::size(kRowWindows);
  return repertoire == Repertoire::common_rows ? kCommonRowWindows : 0;
}

// The choice sets the order of sums, so it never depends on the number of threads.
Strategy choose_strategy(const TilePlan& plan, Repertoire repertoire);

}  // namespace torch_ops::cpu
