// The tabled strategy's plan. A *unit* is a small part of the job, in which the elements move as
// they do in every other. A table says how to make each vector of one.
#pragma once

#include "cpu/permute/rearrangement.h"
#include "cpu/runtime/shuffle_plan.h"

namespace torch_ops::cpu {

// Nested loops, innermost first. Steps are in elements.
struct MoveLoops {
  static constexpr int kMost = 2 * kBlockAxes + 2;
  struct Loop {
    int64_t count, from_step, to_step;
  };
  struct Place {
    int64_t from = 0, to = 0;
  };

  TORCH_OPS_INLINE void add(Loop loop) {
    if (loop.count > 1) loops[rank++] = loop;
    count *= loop.count;
  }

  Loop loops[kMost];
  int rank = 0;
  int64_t count = 1;
};

// Goes through the places of some loops. The last is followed by the first.
class MoveWalk {
 public:
  MoveWalk(const MoveLoops& nest, int64_t first);

  TORCH_OPS_INLINE void advance() {
    for (int i = 0; i < nest_.rank; ++i) {
      const MoveLoops::Loop& loop = nest_.loops[i];
      const int64_t moved = ++counters_[i] < loop.count ? 1 : 1 - loop.count;
      place = {place.from + moved * loop.from_step, place.to + moved * loop.to_step};
      if (moved == 1) return;
      counters_[i] = 0;
    }
  }

  MoveLoops::Place place;

 private:
  MoveLoops nest_;
  int64_t counters_[MoveLoops::kMost] = {};
};

// Some units of one shape.
struct Units {
  MoveLoops within, between;
  MoveLoops::Place origin;
};

// The second part has what is left over if a loop cannot be cut evenly. It may have no units.
struct UnitParts {
  Units parts[2];
};
UnitParts cut_into_units(const Rearrangement& job);

class MoveTable {
 public:
  // A unit must have at least as many elements as there are lanes.
  MoveTable(const MoveLoops& unit, int64_t lanes);
  ~MoveTable();

  struct Vector {
    int64_t to, lanes;
    int64_t prefetched;  // a part of the source. Together they cover it.
  };

  ShufflePlan shuffles;
  std::vector<Vector> vectors;
};

}  // namespace torch_ops::cpu
