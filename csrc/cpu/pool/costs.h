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
  double direct_tap;        // on a vector of channels
  double direct_block_tap;  // up to four vectors share the loop over the taps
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

// Fitted on Zen 5 with AVX-512. `make fit-costs` fits them to timings on the machine at hand,
// and compares how well both choose.
inline constexpr Costs kCosts{
    .direct_tap = 0.8,
    .direct_block_tap = 1.6,
    .direct_store = 3.17,
    .direct_pixel = 10,
    .direct_row = 60.9,
    .rows_tap = 1.87,
    .rows_vector = 4.17,
    .rows_row = 16.6,
    .rows_sliding_tap = 2.96,
    .rows_sliding_vector = 0.92,
    .rows_plane = 13.1,
    .rows_call = 1.58e+03,
    .staged_move = 3.36,
    .staged_row = 2.22,
    .staged_tap = 1,
    .staged_tile_cell = 0.496,
    .staged_call = 4.88e+03,
    .sliding_move = 7.28,
    .sliding_turn = 6.2,
    .sliding_pass = 2.7,
    .sliding_tile = 149,
    .axes_tap = 1.56,
    .axes_lone_tap = 3.6,
    .axes_window = 4.21,
    .axes_turn = 6.89,
    .axes_scratch = 0.0886,
    .axes_call = 3e+03,
    .runs_grouped_tap = 1.34,
    .runs_turn = 3.39,
    .runs_fold = 3.78,
    .runs_store = 9.73,
    .runs_streak_turn = 6.67,
    .runs_streak = 65.8,
    .runs_listing = 4.4,
    .scatter_element = 5.56,
    .scatter_overlap = 3.42,
    .scatter_row = 23.8,
    .scatter_clear = 2.69,
    .shares_window = 19.1,
    .shares_vector = 2.94,
    .shares_line = 37,
    .shares_row_vector = 2.09,
    .shares_clear = 5.4,
};

// Per output element, for a strategy that can do the plan's job.
double estimate(Strategy strategy, const TilePlan& plan, const Costs& costs = kCosts);

}  // namespace torch_ops::cpu
