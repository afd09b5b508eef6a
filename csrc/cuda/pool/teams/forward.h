// Large windows: a *team* of threads shares each one. The members take the window's *terms* in
// turn, and merge their totals by shuffles, and then between warps in shared memory. A window with
// work for several blocks is cut into *pieces*, whose totals are the terms of another launch.
#pragma once

#include <algorithm>
#include <bit>
#include <cub/util_ptx.cuh>

#include "cuda/pool/teams/sources.h"
#include "cuda/pool/writer.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {

// A block's threads are [row][member][abreast], each a power of two. Neighbouring windows go
// abreast where their terms are neighbours in memory.
template <class Index>
struct TeamPlan {
  Index windows;
  int32_t abreast_bits, member_bits;
  Divider<Index> pieces;

  TeamPlan(int64_t window_count, int64_t neighbours, int64_t terms, int64_t fewest_abreast)
      : windows(static_cast<Index>(window_count)) {
    constexpr int64_t kFewestTerms = 6, kMostTerms = 64, kFewestSideBySide = 4;
    constexpr int64_t kFewestBlocks = 64;  // that can use all of the memory's bandwidth
    auto abreast = static_cast<int64_t>(std::bit_floor<uint64_t>(least(neighbours, kWarpThreads)));
    // Enough members to fill the GPU, keep sums short and read whole sectors, if each has work.
    int64_t members =
        least(std::max({ceil_div(kResidentThreads, window_count), ceil_div(terms, kMostTerms),
                        ceil_div(kFewestSideBySide, abreast)}),
              ceil_div(terms, kFewestTerms));
    // A second launch costs as much as reading several megabytes, so it is worth avoiding.
    while (members * abreast > kBlockThreads && abreast > fewest_abreast) abreast /= 2;
    const int64_t room = kBlockThreads / abreast;
    if (terms <= room * (window_count / abreast >= kFewestBlocks ? kMostTerms : 2 * kTermsInFlight))
      members = least(members, room);
    abreast_bits = std::countr_zero<uint64_t>(abreast);
    member_bits = bits_for(least(members, room) - 1);
    pieces = Divider<Index>(ceil_div(members, room));
  }

  int64_t blocks() const {
    return ceil_div(windows, kBlockThreads >> member_bits) * pieces.divisor;
  }
};

template <class Reduction, class Source, class Index>
struct PoolTeams {
  using Slots = typename Source::Slots;
  using Totals = typename Slotwise<Reduction, Slots::kCount>::Totals;
  static constexpr int N = Slots::kChannels;
  static constexpr int kResidentBlocks = sizeof(Index) == 8 || Slots::kCount > 1 ? 2 : 4;

  PoolShape<Index> shape;
  TeamPlan<Index> plan;
  Writer<Reduction, Slots, /*kMayPair=*/false> writer;
  Source source;
  typename Reduction::Total* piece_totals;  // used if there are several pieces
  int64_t outputs;
  Index even_cells;  // in every window, or 0 if they may differ

  TORCH_OPS_DEVICE void operator()(Index block) const {
    const Index piece = peel(block, plan.pieces);
    const int32_t abreast = 1 << plan.abreast_bits, members = 1 << plan.member_bits;
    const int32_t member = this_thread() >> plan.abreast_bits & (members - 1);
    const int32_t row = this_thread() >> plan.abreast_bits >> plan.member_bits;
    const Index window = block * (kBlockThreads >> plan.member_bits) + row * abreast +
                         (this_thread() & (abreast - 1));

    // A thread past the last window still has to join in.
    Totals totals = source.reduce(shape, writer, lesser(window, plan.windows - 1),
                                  piece * members + member, plan.pieces.divisor * members);
    merge_into_first_member(totals, abreast, abreast * members, member == 0);
    if (member != 0 || window >= plan.windows) return;
    if (plan.pieces.divisor > 1)
      return writer.slots.output.store(piece_totals + (piece * outputs + window * N), totals);
    const Index counted =
        even_cells != 0 ? even_cells : shape.box(shape.output_site(window * N)).counted();
    writer.write(window * N, totals, shape.template divisor<typename Reduction::Divisor>(counted));
  }

 private:
  TORCH_OPS_DEVICE void merge_into_first_member(Totals& totals, int32_t abreast,
                                                int32_t row_threads, bool is_first) const {
#pragma unroll 1
    for (int32_t distance = lesser(row_threads, kWarpThreads) / 2; distance >= abreast;
         distance /= 2)
      writer.combine(totals,
                     cub::ShuffleDown<kWarpThreads>(totals, distance, kWarpThreads - 1, ~0u));
    if (row_threads <= kWarpThreads) return;

    __shared__ Totals of_warps[kBlockThreads];
    if (this_thread() % kWarpThreads < abreast) of_warps[this_thread()] = totals;
    __syncthreads();
#pragma unroll 1
    for (int32_t other = kWarpThreads; is_first && other < row_threads; other += kWarpThreads)
      writer.combine(totals, of_warps[this_thread() + other]);
  }
};

// `neighbours` is how many consecutive output elements have their terms side by side in memory.
template <class Index, class Reduction, class Source>
void pool_teams(const PoolGeometry& geometry, const Reduction& reduction, const Source& source,
                int64_t neighbours, const Outputs<typename Reduction::Cell>& results) {
  announce(Strategy::teams);
  using Slots = typename Source::Slots;
  using Total = typename Reduction::Total;
  const int64_t outputs = geometry.output_size();
  const int64_t windows = outputs / geometry.planes * Slots(geometry).planes / Slots::kChannels;
  const TeamPlan<Index> plan(windows, neighbours / Slots::kChannels, source.terms,
                             Source::kFewestAbreast);
  const int64_t pieces = plan.pieces.divisor;
  const Scratch<Total> totals(pieces > 1 ? pieces * outputs : 0);
  launch_blocks(plan.blocks(),
                PoolTeams<Reduction, Source, Index>{
                    PoolShape<Index>(geometry),
                    plan,
                    {geometry, reduction, results},
                    source,
                    totals.get(),
                    outputs,
                    static_cast<Index>(geometry.cuts_evenly() ? geometry.window_cells() : 0)});
  if (pieces == 1) return;
  const PieceTotals<Total, Index> rest{totals.get(), static_cast<Index>(outputs),
                                       static_cast<Index>(pieces)};
  pool_teams<Index>(geometry, reduction, rest, outputs, results);
}

}  // namespace torch_ops::cuda
