#include "cpu/runtime/shuffle_plan.h"

#include <algorithm>

namespace torch_ops::cpu {

ShufflePlan::ShufflePlan(int64_t lanes, int64_t spacing, int64_t last_start)
    : lanes_(lanes), spacing_(spacing), last_start_(last_start) {}

// Out of line, so that no instruction set has a copy that the linker could share.
ShufflePlan::~ShufflePlan() = default;

void ShufflePlan::add_vector(std::span<const Sources> sources) {
  // Lanes that have sources left, so that a step takes time only for those.
  struct Waiting : Sources {
    int64_t lane;
  } waiting[kMostLanes];
  int64_t count = 0, lowest = INT64_MAX;
  for (int64_t lane = 0; const Sources& own : sources) {
    waiting[count] = {own, lane++};
    if (own.count == 0) continue;
    lowest = least(lowest, own.first);
    ++count;
  }
  const int64_t lanes = lanes_, spacing = spacing_;
  while (count > 0) {
    const int64_t start = least(lowest, last_start_);
    int8_t own_picks[kMostLanes], own_taps[kMostLanes] = {};
    std::ranges::fill(own_picks, kUnserved);
    lowest = INT64_MAX;
    int64_t kept = 0;
    for (Waiting own : std::span(waiting, count)) {
      if (own.first - start < lanes) {
        own_picks[own.lane] = static_cast<int8_t>(own.first - start);
        own_taps[own.lane] = static_cast<int8_t>(own.first_tap++);
        own.first += spacing;
        if (--own.count == 0) continue;
      }
      lowest = least(lowest, own.first);
      waiting[kept++] = own;
    }
    count = kept;
    starts.push_back(start);
    picks.insert(picks.end(), own_picks, own_picks + lanes);
    taps.insert(taps.end(), own_taps, own_taps + lanes);
  }
  bounds.push_back(std::ssize(starts));
}

}  // namespace torch_ops::cpu
