// Fills vectors from anywhere in a small array, with no scalar loads. A *step* loads one vector,
// and permutes it to serve each lane whose next source is there. With four lanes:
//
//     sources of each lane   0 1   2 3   4 5   6 7
//     steps                  at 0: 0 2 . .   at 1: 0 2 3 .   at 5: . . 0 1   at 7: . . . 0
//
// A plan takes longer to make than to follow, so it is for a pattern that repeats many times.
#pragma once

#include <span>
#include <vector>

#include "core/common.h"

namespace torch_ops::cpu {

class ShufflePlan {
 public:
  static constexpr int8_t kUnserved = -1;
  static constexpr int64_t kMostLanes = 32, kMostTaps = 127;

  // Of one lane. They rise evenly, and their *taps* count up from `first_tap`.
  struct Sources {
    int64_t first = 0, count = 0, first_tap = 0;
  };

  // No load starts after `last_start`.
  ShufflePlan(int64_t lanes, int64_t spacing, int64_t last_start);
  ShufflePlan(const ShufflePlan&) = delete;
  ShufflePlan& operator=(const ShufflePlan&) = delete;
  ~ShufflePlan();

  // The lanes that are left over have no sources.
  void add_vector(std::span<const Sources> sources);

  std::vector<int64_t> bounds{0};   // where each vector's steps start, and where the last one's end
  std::vector<int64_t> starts;      // of each step's load
  std::vector<int8_t> picks, taps;  // for each lane of each step

 private:
  int64_t lanes_, spacing_, last_start_;
};

}  // namespace torch_ops::cpu
