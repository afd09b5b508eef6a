// What pooling's strategies are estimated to cost. Only the ratios matter.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/staged/tile_plan.h"

namespace torch_ops::cpu {

// The direct strategy keeps lists of this many taps. Larger windows are listed again for each use.
inline constexpr int64_t kDirectListTaps = 128;

// Roughly cycles. An estimate is linear in these, so that timings can fit them.
struct Costs {
  double direct_tap;           // on one of several vectors of channels
  double direct_lone_tap;      // on the only one, or on a single lane
  double direct_relisted_tap;  // what a lone tap costs beyond that, if it is listed again
  double direct_store;
  double direct_pixel;
  double direct_row;

  double rows_tap;
  double rows_vector;
  double rows_row;
  double rows_sliding_tap;
  double rows_sliding_vector;

  double staged_move;
  double staged_tap;
  double staged_call;

  double scatter_element;
  double scatter_overlap;  // neighbours often add to the same cell, and each waits for the last
  double scatter_clear;
};

// Set by hand, from counts of each loop's operations and from timings on Zen 3 and Ice Lake.
// `make fit-costs` fits them to timings on the machine at hand, and compares how well both choose.
inline constexpr Costs kCosts{
    .direct_tap = 1.1,
    .direct_lone_tap = 2,
    .direct_relisted_tap = 4,
    .direct_store = 1,
    .direct_pixel = 10,
    .direct_row = 80,
    .rows_tap = 1,
    .rows_vector = 4,
    .rows_row = 16,
    .rows_sliding_tap = 1,
    .rows_sliding_vector = 3,
    .staged_move = 2,
    .staged_tap = 1,
    .staged_call = 20000,
    .scatter_element = 6,
    .scatter_overlap = 6,
    .scatter_clear = 2,
};

// Per output element, for a strategy that can do the plan's job.
double estimate(Strategy strategy, const TilePlan& plan, const Costs& costs = kCosts);

// No window holds more real cells than this, and no cell is in more windows than that.
int64_t most_real_cells(const PoolGeometry& geometry);
int64_t most_readers(const PoolGeometry& geometry);

}  // namespace torch_ops::cpu
