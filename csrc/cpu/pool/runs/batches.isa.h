// How the runs strategy walks its result. It is the same for every reducer and element type.
#pragma once

#include "cpu/pool/runs/plan.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Evenly spaced boxes of cells, all of one shape, which can share their loops and branches. They
// are several windows, or the vectors of channels of one.
struct Streak {
  int64_t repeats;
  int64_t at, apart;    // the first box's address, and the distance to the next
  int64_t first_total;  // the number of the first box's total
  int64_t offset;       // of a box's first cell
  int64_t height, width;
  Range cells;  // the piece's part of the box, in row-major order
  int64_t divisor;
};

// Pieces whose results are neighbours.
struct Batch {
  Range pieces;
  Range channels;
  int64_t origin;      // of the streaks' addresses
  int64_t total_step;  // between the totals of a streak
  const Streak* streaks;
  int64_t streak_count;

  // What a step along each axis of a box adds.
  int64_t at_steps[kPoolAxes], offset_steps[kPoolAxes - 1];

  // Writes each piece's, and then `spare` more to be read past them.
  template <class Divisor>
  __attribute__((noinline)) void list_divisors(Divisor* divisors, int64_t spare) const {
    for (int64_t i = 0; i < spare; ++i) divisors[pieces.size() + i] = 1;
    const bool is_one_each = streak_count == pieces.size();
    for (int64_t s = 0; s < streak_count; ++s) {
      const Streak& streak = streaks[s];
      Divisor* const first = divisors + (is_one_each ? s : streak.first_total);
      const auto divisor = static_cast<Divisor>(streak.divisor);
      for (int64_t i = 0; i < (is_one_each ? 1 : streak.repeats); ++i)
        first[i * total_step] = divisor;
    }
  }

  // Calls take(at, taps, offset) on each part of a row that the streak's first box has.
  template <class Take>
  TORCH_OPS_INLINE void for_each_run(const Streak& streak, const Take& take) const {
    int64_t at = origin + streak.at, offset = streak.offset, h = 0, w = 0;
    if (streak.cells.begin > 0) [[unlikely]] {
      const int64_t row = streak.cells.begin / streak.width, d = row / streak.height;
      h = row % streak.height;
      w = streak.cells.begin % streak.width;
      at += d * at_steps[0] + h * at_steps[1];
      offset += d * offset_steps[0] + h * offset_steps[1];
    }
    for (int64_t left = streak.cells.size(); left > 0; w = 0) {
      const int64_t taps = least(streak.width - w, left);
      take(at + w * at_steps[2], taps, offset + w);
      left -= taps;
      at += at_steps[1];
      offset += offset_steps[1];
      if (++h < streak.height) continue;
      at += at_steps[0] - h * at_steps[1];
      offset += offset_steps[0] - h * offset_steps[1];
      h = 0;
    }
  }
};

// Calls run(body, batch) on batches that cover the call, in parallel.
void for_each_batch(const RunPlan& plan, const void* body, void (*run)(const void*, const Batch&));

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
