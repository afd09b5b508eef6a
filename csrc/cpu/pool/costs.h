// What pooling's strategies are estimated to cost. Only the ratios matter.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/staged/tile_plan.h"

namespace torch_ops::cpu {

// The direct strategy keeps lists of at most this many taps.
inline constexpr int64_t kDirectListTaps = 128;

// Roughly cycles. An estimate is linear in these, so that timings can fit them.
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

  double staged_move;
  double staged_row;
  double staged_tap;
  double staged_tile_cell;  // each is cleared once, and has an entry in the tables
  double staged_call;

  double sliding_move;
  double sliding_turn;
  double sliding_pass;
  double sliding_tile;
  double sliding_spill;  // for a tile that is too large for L1

  double axes_tap;
  double axes_lone_tap;
  double axes_window;
  double axes_turn;
  double axes_scratch;
  double axes_call;

  double runs_vector;
  double runs_row;
  double runs_fold;
  double runs_window;
  double runs_walk;  // which a streak of windows shares

  double channels_vector;
  double channels_pixel;
  double channels_row;
  double channels_store;
  double channels_window;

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

// `make fit-costs` fits them to timings on the machine at hand, and compares how well both choose.
inline constexpr Costs kCosts{
    .direct_tap = 0.85,
    .direct_lone_tap = 1.23,
    .direct_store = 3.75,
    .direct_pixel = 6.37,
    .direct_row = 38.5,
    .rows_tap = 1.16,
    .rows_vector = 4.89,
    .rows_row = 12.1,
    .rows_sliding_tap = 1.74,
    .rows_sliding_vector = 2.89,
    .rows_plane = 9.16,
    .staged_move = 1.9,
    .staged_row = 3.1,
    .staged_tap = 1,
    .staged_tile_cell = 0.204,
    .staged_call = 4.87e+03,
    .sliding_move = 8.32,
    .sliding_turn = 4.06,
    .sliding_pass = 2.21,
    .sliding_tile = 69.8,
    .sliding_spill = 10,
    .axes_tap = 0.646,
    .axes_lone_tap = 2.02,
    .axes_window = 4.91,
    .axes_turn = 4.95,
    .axes_scratch = 0,
    .axes_call = 3.97e+03,
    .runs_vector = 1.04,
    .runs_row = 3.34,
    .runs_fold = 1.2,
    .runs_window = 17.2,
    .runs_walk = 20,
    .channels_vector = 0.841,
    .channels_pixel = 1.17,
    .channels_row = 7.62,
    .channels_store = 8.51,
    .channels_window = 13.3,
    .scatter_element = 5.2,
    .scatter_overlap = 0.774,
    .scatter_row = 16.4,
    .scatter_clear = 2.33,
    .shares_window = 10.9,
    .shares_vector = 5.14,
    .shares_line = 18.6,
    .shares_row_vector = 1.59,
    .shares_clear = 4.55,
};

// Per output element, for a strategy that can do the plan's job.
double estimate(Strategy strategy, const TilePlan& plan, const Costs& costs = kCosts);

// No window holds more real cells than this, and no cell is in more windows than that.
int64_t most_real_cells(const PoolGeometry& geometry);
int64_t most_readers(const PoolGeometry& geometry);

}  // namespace torch_ops::cpu
