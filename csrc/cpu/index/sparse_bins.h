// The scatters that keep a word or two for every bin would need far more memory than their data
// when few bins are reached. So the bins that are get a *rank*, and the scatter goes to the ranks.
#pragma once

#include <vector>

#include "core/gather_geometry.h"

namespace torch_ops::cpu {

// Nothing is inline, or the linker could share a copy that was compiled for a wider instruction
// set.
class SparseBins {
 public:
  static bool are_worth_ranking(const GatherGeometry& geometry);

  SparseBins(const GatherGeometry& geometry, const void* indices, int64_t element_bytes,
             bool has_winners = false);
  SparseBins(const SparseBins&) = delete;
  SparseBins& operator=(const SparseBins&) = delete;
  ~SparseBins();

  // The smaller scatter, which has as many bins as lookups: its indices, and room for its results.
  GatherGeometry geometry;
  const int64_t* ranks;
  void* values;
  int64_t* winners = nullptr;

  const int64_t* bins;  // of the ranks
  bool are_in_range = true;

  // Fills the whole scatter's results.
  void spread(void* all_values, int64_t* all_winners = nullptr) const;

 private:
  int64_t all_bins_, columns_, element_bytes_;
  std::vector<int64_t> ranks_, bins_, values_, winners_;
};

}  // namespace torch_ops::cpu
