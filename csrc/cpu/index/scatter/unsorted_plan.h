// How the unsorted scatter is cut up, and where it keeps its totals. It sees the updates as
// [tables][rows][columns][slice], and the result as [tables][size][columns][slice].
//
// A *stripe* is some columns of a table, or a few whole tables. Stripes share no bin, so threads
// need no atomics. If there are few stripes and many rows, each is cut again into *pieces* of rows,
// which have totals of their own unless the indices are distinct. No cut depends on the number of
// threads.
#pragma once

#include "core/gather_geometry.h"

namespace torch_ops::cpu {

struct Stripe {
  Range tables, columns;
};

struct UnsortedPlan {
  // The tight loops add so many elements for each lookup: a slice, or one of each of several
  // tables.
  static constexpr int kMostTogether = 4;

  // `can_be_in_place` says whether the result's elements can serve as totals, and `drifts` whether
  // a long chain of merges needs float64.
  UnsortedPlan(const GatherGeometry& geometry, bool can_be_in_place, bool drifts);

  // For when a chain has been found too long for them.
  void give_up_short_totals();

  // Whether the totals and counts of a mean are large, and take more memory than grouping would.
  bool means_outweigh_groups() const;

  Stripe stripe(int64_t number) const;
  Range rows_of(int64_t piece) const;

  int64_t tables, rows, size, columns, slice;
  int64_t stripes, pieces = 1;
  int64_t stripe_totals;  // the most in one
  int64_t stripe_work;

  // False if there would be far more totals than updates, beside the result.
  bool fits;
  // Whether to try totals of the usual precision, and whether float64 can follow if one of their
  // chains turns out too long.
  bool tries_short, may_retry;
  // Whether the chains are counted as they grow, or else once for all the tables, before any
  // starts.
  bool counts_chains, counts_first;
  bool is_far;  // whether totals have to be prefetched
  // Whether totals of the usual precision are the result's own elements. If the indices are
  // distinct, even the pieces share those.
  bool is_in_place;
  // Whether all the threads clear the result together. Otherwise each stripe does as it starts.
  bool is_cleared_first;

 private:
  int64_t stripe_tables_ = 1, stripe_columns_, per_table_;
};

}  // namespace torch_ops::cpu
