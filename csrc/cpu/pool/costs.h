// What pooling's strategies are estimated to cost. Only the ratios matter.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/staged/tile_plan.h"

namespace torch_ops::cpu {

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

// Fitted on Ice Lake, to timings with AVX-512 and with AVX2. `make fit-costs` fits them to the
// machine at hand, and compares how well both choose.
inline constexpr Costs kCosts{
    .direct_tap = 0.813,
    .direct_block_tap = 1.67,
    .direct_store = 3.34,
    .direct_pixel = 8.03,
    .direct_row = 62.6,
    .rows_tap = 1.83,
    .rows_vector = 4.52,
    .rows_row = 15.2,
    .rows_sliding_tap = 2.43,
    .rows_sliding_vector = 1.58,
    .rows_plane = 15.6,
    .rows_call = 1.49e+03,
    .staged_move = 3.92,
    .staged_row = 2.11,
    .staged_tap = 1,
    .staged_tile_cell = 0.62,
    .staged_call = 4.42e+03,
    .sliding_move = 9.08,
    .sliding_turn = 4.19,
    .sliding_pass = 3.01,
    .sliding_tile = 135,
    .axes_tap = 1.57,
    .axes_lone_tap = 3.78,
    .axes_window = 4.49,
    .axes_turn = 6.11,
    .axes_scratch = 0.337,
    .axes_call = 3.37e+03,
    .runs_grouped_tap = 1.28,
    .runs_turn = 3.16,
    .runs_fold = 5.33,
    .runs_store = 11.5,
    .runs_streak_turn = 7.65,
    .runs_streak = 67.5,
    .runs_listing = 7.47,
    .scatter_element = 5.9,
    .scatter_overlap = 3.21,
    .scatter_row = 29.4,
    .scatter_clear = 2.39,
    .shares_window = 18.3,
    .shares_vector = 3.6,
    .shares_line = 35.7,
    .shares_row_vector = 1.73,
    .shares_clear = 5.1,
};

// Per output element, for a strategy that can do the plan's job.
double estimate(Strategy strategy, const TilePlan& plan, const Costs& costs = kCosts);

}  // namespace torch_ops::cpu
