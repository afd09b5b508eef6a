// What pooling's strategies are estimated to cost. Only the ratios matter.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/staged/tile_plan.h"

namespace torch_ops::cpu {

// The direct strategy keeps lists of at most this many taps.
inline constexpr int64_t kDirectListTaps = 128;

// In taps of the staged strategy, which take about a cycle. An estimate is linear in these, so that
// timings can fit them.
struct Costs {
  double direct_tap;       // on one of several vectors of channels
  double direct_lone_tap;  // on the only one
  double direct_store;
  double direct_pixel;
  double direct_row;

  double rows_tap;
  double rows_vector;
  double rows_row;
  double rows_sliding_tap;
  double rows_sliding_vector;
  double rows_plane;
  double rows_call;

  double staged_move;
  double staged_row;
  double staged_tap;
  double staged_tile_cell;  // each is cleared once, and has an entry in the tables
  double staged_call;

  double sliding_move;
  double sliding_turn;
  double sliding_pass;
  double sliding_tile;

  double axes_tap;
  double axes_lone_tap;
  double axes_window;
  double axes_turn;
  double axes_scratch;
  double axes_call;

  double runs_grouped_tap;
  double runs_turn;  // of one total, which is loaded and stored
  double runs_fold;
  double runs_store;
  double runs_streak_turn;
  double runs_streak;
  double runs_listing;

  double scatter_element;
  double scatter_overlap;  // neighbours often add to the same cell, and each waits for the last
  double scatter_row;
  double scatter_clear;

  double shares_window;
  double shares_vector;
  double shares_line;
  double shares_row_vector;
  double shares_clear;
};

// Fitted on Ice Lake with AVX-512. `make fit-costs` fits them to timings on the machine at hand,
// and compares how well both choose.
inline constexpr Costs kCosts{
    .direct_tap = 1.02,
    .direct_lone_tap = 1.49,
    .direct_store = 3.83,
    .direct_pixel = 6.99,
    .direct_row = 42.8,
    .rows_tap = 1.28,
    .rows_vector = 7.57,
    .rows_row = 9.31,
    .rows_sliding_tap = 1.59,
    .rows_sliding_vector = 3.12,
    .rows_plane = 10.4,
    .rows_call = 1000,
    .staged_move = 2.31,
    .staged_row = 2.34,
    .staged_tap = 1,
    .staged_tile_cell = 0.091,
    .staged_call = 5.07e+03,
    .sliding_move = 7.01,
    .sliding_turn = 2.48,
    .sliding_pass = 3.11,
    .sliding_tile = 102,
    .axes_tap = 1.07,
    .axes_lone_tap = 2.58,
    .axes_window = 4.74,
    .axes_turn = 5.18,
    .axes_scratch = 0.0314,
    .axes_call = 2.98e+03,
    .runs_grouped_tap = 1,
    .runs_turn = 2,
    .runs_fold = 3,
    .runs_store = 10,
    .runs_streak_turn = 6,
    .runs_streak = 15,
    .runs_listing = 25,
    .scatter_element = 4.21,
    .scatter_overlap = 2.84,
    .scatter_row = 22.3,
    .scatter_clear = 2.57,
    .shares_window = 12,
    .shares_vector = 4.76,
    .shares_line = 22.4,
    .shares_row_vector = 1.27,
    .shares_clear = 5.52,
};

// Per output element, for a strategy that can do the plan's job.
double estimate(Strategy strategy, const TilePlan& plan, const Costs& costs = kCosts);

// No window holds more real cells than this, and no cell is in more windows than that.
int64_t most_real_cells(const PoolGeometry& geometry);
int64_t most_readers(const PoolGeometry& geometry);

}  // namespace torch_ops::cpu
