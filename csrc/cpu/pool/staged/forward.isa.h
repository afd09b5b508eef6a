// The staged strategy: for any channels-first window, and for few channels. tile_plan.h explains
// it.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/staged/lookahead.isa.h"
#include "cpu/pool/staged/passes.isa.h"
#include "cpu/pool/staged/staging.isa.h"
#include "cpu/pool/staged/tables.isa.h"
#include "cpu/pool/staged/unstaging.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Fills the buffer with the total of each cell. An offset follows from the tap that reads the cell.
template <class Reduction, class Stored>
TORCH_OPS_INLINE void stage_totals(const Reduction& reduction, const TileRows& tile,
                                   const Stored* array, Totals<Reduction> buffer,
                                   Lookahead& lookahead) {
  const auto& reducer = reduction.reducer;
  const auto identity = reducer.template identity<Vec<typename Reduction::Number, 1>>();
  if constexpr (kIsPair<std::remove_const_t<decltype(identity)>>) {
    const auto first = [lift = reducer.lift](auto cell)
                           TORCH_OPS_LAMBDA_INLINE { return lift(cell).first; };
    const auto second = [lift = reducer.lift](auto cell)
                            TORCH_OPS_LAMBDA_INLINE { return lift(cell).second; };
    Lookahead again = lookahead;
    stage(tile, array, buffer.firsts, identity.first[0], first, lookahead);
    stage(tile, array, buffer.seconds, identity.second[0], second, again);
  } else {
    stage(tile, as_loaded(array), buffer.firsts, identity[0], reducer.lift, lookahead);
  }
}

template <class Reduction, class Stored>
void pool_staged(const Reduction& reduction, const PoolJob& job, const PoolArrays<Stored>& arrays) {
  announce(Strategy::staged);
  const PoolGeometry& geometry = job.geometry;
  TilePlan plan(job);
  plan.schedule();
  using Number = typename Reduction::Number;
  constexpr int N = kLanes<Number>;
  constexpr bool kTracks = Reduction::kTracksOffsets;
  parallel_for(plan.tile_count, plan.buffer_size, [&](Range indices) {
    TileRows input(geometry, plan, Side::input, /*is_read=*/true);
    TileRows output(geometry, plan, Side::output, /*is_read=*/false);
    TileTable<Divisors<typename Reduction::Divisor>, Reduction::kDivides> divisors(
        geometry, plan, /*is_read=*/false);
    TileTable<FirstRealOffsets<IntFor<Number>>, kTracks> first_reals(geometry, plan,
                                                                     /*is_read=*/false);
    // Zeroed, so that even its garbage is defined.
    const ScratchTotals<Reduction> memory(plan.buffer_size, kZeroed);
    const Totals<Reduction> buffer = memory.view();

    TileLookahead input_ahead(plan, input, arrays.input, N, plan.pass_steps);
    TileLookahead output_ahead(plan, output, arrays.output, N, plan.pass_steps);

    Tile tile = plan.tile(indices.begin);
    for (int64_t index = indices.begin; index < indices.end; ++index, plan.advance(tile)) {
      input.move_to(tile);
      output.move_to(tile);
      Lookaheads ahead{input_ahead.at(index), output_ahead.at(index)};
      stage_totals(reduction, input, arrays.input, buffer, ahead.read);
      reduce_tile(reduction, plan, {buffer, divisors.for_tile(tile), first_reals.for_tile(tile)},
                  ahead);
      unstage_shuffled<1>(output, buffer.firsts, arrays.output, ahead.written);
      if constexpr (kTracks) {
        arrays.offsets.visit([&](auto* to) {
          Lookahead offsets_ahead = TileLookahead(plan, output, to, N, 0).at(index);
          unstage_shuffled<1>(output, buffer.seconds, to, offsets_ahead);
        });
      }
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
