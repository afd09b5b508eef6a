// The axes strategy, forwards.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/axes/divisors.isa.h"
#include "cpu/pool/axes/passes.isa.h"
#include "cpu/runtime/padded.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// The input, as a source of totals.
template <class Reduction, class Stored>
struct LiftedCells {
  Reduction reduction;
  typename Padded<Stored, kLanes<typename Reduction::Number>>::View cells;
  int64_t bytes_ahead;

  TORCH_OPS_INLINE auto get(int64_t at) const { return lifted(cells.array + at); }
  TORCH_OPS_INLINE auto get_some(int64_t at) const { return lifted(cells.at(at)); }

  TORCH_OPS_INLINE auto lifted(const Stored* from) const {
    prefetch(from, bytes_ahead);
    return reduction.lift(load_as<Vec<typename Reduction::Number>>(from));
  }
};

// How many bytes ahead the first pass prefetches.
template <class Stored>
int64_t lead_of(const AxisPass& pass, int64_t lanes, int64_t cells_left) {
  constexpr int64_t kLeadOfManyStreams = kStreamAhead / 4;
  const int64_t tap_bytes = pass.inner * sizeof(Stored);
  if (tap_bytes > kStreamAhead) return kLeadOfManyStreams;
  // The same place in the next lanes' lines, or in the next window.
  const int64_t taps =
      pass.lane_lines > 0 ? lanes * pass.lane_lines * pass.cells : pass.cells / pass.windows;
  const bool has_next = taps * pass.inner < cells_left;
  return greatest(has_next ? taps * tap_bytes : 0, kStreamAhead);
}

template <class Reduction, class Stored>
void pool_axes(const Reduction& reduction, const PoolGeometry& whole,
               const PoolArrays<Stored>& arrays) {
  announce(Strategy::axes);
  const PoolGeometry geometry = with_repeats_as_planes(whole);
  using Divisor = typename Reduction::Divisor;
  constexpr int N = kLanes<typename Reduction::Number>;
  const AxesPlan plan(geometry, /*is_adjoint=*/false,
                      AxesPlan::forward_order(geometry, Reduction::kSelects, N), N);
  const Padded<Loaded<Stored>, N> input(as_loaded(arrays.input), geometry.input_size());

  parallel_for(plan.tiles, plan.tile_work, [&](Range tiles) {
    const AxisPasses passes(reduction, plan, plan.most_targets);
    TileDivisors<Divisor> table(geometry, Reduction::kDivides ? plan.most_targets : 0);
    for (int64_t number = tiles.begin; number < tiles.end; ++number) {
      const AxesTile tile = plan.tile(number);
      const AxisPass& first = tile.passes[0];
      const int64_t start = tile.source_elements.begin;
      const LiftedCells<Reduction, Loaded<Stored>> cells{
          reduction, input.view().from(start),
          lead_of<Stored>(first, N, geometry.input_size() - start)};
      passes.run(first, cells, passes.between(1));
      for (int i = 1; i < tile.pass_count; ++i)
        passes.run(tile.passes[i], passes.between(i), passes.between(i + 1));

      const Totals<Reduction> totals = passes.between(tile.pass_count).totals;
      const Divisor* divisors = Reduction::kDivides ? table.of(tile.planes, tile.targets) : nullptr;
      const Range written = tile.target_elements;
      const auto finish = [&]<int kCount>(int64_t i) TORCH_OPS_LAMBDA_INLINE {
        using Divisors = Vec<Divisor, kCount>;
        arrays.put(written.begin + i, reduction, totals.template get<kCount>(i),
                   Reduction::kDivides ? load<Divisors>(divisors + i) : Divisors{});
      };
      if (written.size() < N) {
        for (int64_t i = 0; i < written.size(); ++i) finish.template operator()<1>(i);
        continue;
      }
      for (int64_t i = 0; i < written.size(); i += N)
        finish.template operator()<N>(least(i, written.size() - N));
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
