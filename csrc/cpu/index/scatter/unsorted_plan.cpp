#include "cpu/index/scatter/unsorted_plan.h"

#include <algorithm>
#include <bit>

#include "core/strategy.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu {
namespace {

constexpr int64_t kEnoughStripes = 8, kMostJobs = 64;
constexpr int64_t kNarrowest = 16, kWidest = 256;    // columns in a stripe
constexpr int64_t kInL1 = 1 << 12, kInL2 = 1 << 15;  // totals
// With this many times more bins than rows, totals cost more to clear than the rows do to sort.
// With this many times more rows than bins, they cost next to nothing.
constexpr int64_t kLopsided = 8;

}  // namespace

UnsortedPlan::UnsortedPlan(const GatherGeometry& geometry, bool can_be_in_place, bool drifts)
    : tables(geometry.tables()),
      rows(geometry.rows()),
      size(geometry.index.axes.count()),
      columns(geometry.index.columns),
      slice(geometry.slice.count()) {
  // In a table that is far from the cache, two threads seldom want one line at the same time.
  const bool halves = tables == 1 && size * columns > 8 * kInL2 && columns >= kNarrowest / 2;
  const int64_t narrowest = halves ? least(ceil_div(columns, 2), kNarrowest) : kNarrowest;
  const int64_t wanted = round_up(ceil_div(columns, ceil_div(kEnoughStripes, tables)), narrowest);
  // Whole rows are the quickest to read. In a small table, pieces can keep the threads busy
  // instead.
  const bool has_pieces = rows >= 2 * kLopsided * size && size * columns * slice <= kInL2;
  const bool shares_totals = uses(Strategy::shared_totals,
                                  can_be_in_place && geometry.indices_are_distinct && tables == 1);
  stripe_columns_ = std::min({has_pieces || shares_totals ? columns : wanted, kWidest, columns});
  per_table_ = ceil_div(columns, stripe_columns_);
  const int64_t row_size = stripe_columns_ * slice;
  const bool may_be_long = drifts && rows > kShortChain && !geometry.indices_are_distinct;
  // Tables share a stripe only if the indices of one have no say in the precision of the others.
  if (per_table_ == 1 && (!may_be_long || rows >= size))
    stripe_tables_ =
        greatest(least(kInL1 / (greatest(size, rows) * row_size), tables / kEnoughStripes), 1);
  const int64_t together = least(geometry.outer.count(), kMostTogether);
  const bool has_enough_tables = geometry.outer.count() % together == 0 && tables >= kEnoughStripes;
  if (row_size == 1 && has_enough_tables && together * size <= kInL2)
    stripe_tables_ = greatest(stripe_tables_ / together, 1) * together;
  stripes = ceil_div(tables, stripe_tables_) * per_table_;
  stripe_totals = stripe_tables_ * size * row_size;
  stripe_work = stripe_tables_ * (4 * rows + size) * row_size;
  if (shares_totals) {
    pieces = std::clamp<int64_t>(rows * row_size / kElementsPerThread, 1, kMostJobs);
  } else if (stripes < kEnoughStripes) {
    const int64_t most =
        stripe_totals <= kInL2 ? kMostJobs : greatest(8 * kInL2 / stripe_totals, 2);
    pieces = std::min(
        {most / stripes, 2 * rows / (kLopsided * size), rows * row_size / kElementsPerThread});
    pieces =
        static_cast<int64_t>(std::bit_floor<uint64_t>(greatest(pieces, 1)));  // to share evenly
  }

  const bool is_cached = stripe_totals <= kInL2;
  // In the result, a stripe's short rows may all compete for a few sets of the cache.
  const bool is_apart = uses(Strategy::striped, per_table_ > 1 && is_cached && 4 * rows >= size &&
                                                    !geometry.starts_from_result && !shares_totals);
  is_in_place = can_be_in_place && !is_apart && (pieces == 1 || shares_totals);
  is_far = !is_apart && stripe_tables_ * size * columns * slice > 8 * kInL2;
  const bool is_sparse =
      size > kLopsided * rows * (is_cached ? kLopsided : 1) && (!is_cached || per_table_ > 1);
  // Counting a crowded table's chains would cost more than float64 does.
  const bool is_crowded = rows >= size * (is_cached ? 1 : 2 * kLopsided);
  const bool has_one_list = geometry.batch.count() * columns == 1;
  tries_short = (pieces == 1 || shares_totals) &&
                (!may_be_long || uses(Strategy::float32_first, !is_crowded));
  counts_first = tries_short && may_be_long && has_one_list;
  counts_chains = tries_short && may_be_long && !has_one_list;
  may_retry = size <= 2 * rows || is_cached;
  fits = tries_short ? can_be_in_place || !is_sparse : may_retry;
  is_cleared_first = is_in_place && tries_short && (per_table_ > 1 || stripes < kEnoughStripes);
}

void UnsortedPlan::give_up_short_totals() {
  tries_short = is_cleared_first = false;
  fits = may_retry;
}

bool UnsortedPlan::means_outweigh_groups() const {
  constexpr int64_t kManyTotals = 1 << 20, kTotalBytes = 8, kCountBytes = 4, kGroupedRowBytes = 24;
  return stripe_totals > kManyTotals &&
         size * (slice * kTotalBytes + kCountBytes) > rows * kGroupedRowBytes;
}

Stripe UnsortedPlan::stripe(int64_t number) const {
  return {
      Range{0, stripe_tables_}.shifted(number / per_table_ * stripe_tables_).clipped(tables),
      Range{0, stripe_columns_}.shifted(number % per_table_ * stripe_columns_).clipped(columns)};
}

Range UnsortedPlan::rows_of(int64_t piece) const {
  return {rows * piece / pieces, rows * (piece + 1) / pieces};
}

}  // namespace torch_ops::cpu
