// The axes strategy, for the average's adjoint: a sum of the windows' shares.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/axes/divisors.isa.h"
#include "cpu/pool/axes/passes.isa.h"
#include "cpu/reduce/sum.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// The input's gradient, as a sink.
template <class Stored>
struct StoredSums {
  Stored* cells;

  template <class V>
  TORCH_OPS_INLINE void set(int64_t at, V sums, int64_t count) const {
    prefetch(cells + at, kStreamAhead);
    store_first_as(cells + at, sums, count);
  }
};

template <class Stored>
void mean_adjoint_axes(const PoolGeometry& whole, const AdjointArrays<Stored>& arrays) {
  announce(Strategy::axes);
  const PoolGeometry geometry = with_repeats_as_planes(whole);
  using Number = Compute<Stored>;
  using V = Vec<Number>;
  constexpr int N = kWidth<V>;
  const AxesPlan plan(geometry, /*is_adjoint=*/true, AxesPlan::Order::innermost_first, N);

  parallel_for(plan.tiles, plan.tile_work, [&](Range tiles) {
    const AxisPasses passes(Summation<Number>(), plan, plan.most_sources);
    TileDivisors<Number> table(geometry, plan.most_sources);
    for (int64_t number = tiles.begin; number < tiles.end; ++number) {
      const AxesTile tile = plan.tile(number);
      const Stored* grad = arrays.grad + tile.source_elements.begin;
      const Number* divisors = table.of(tile.planes, tile.sources);
      Number* shares = passes.between(0).totals.firsts;
      int64_t i = 0;
      for (; i + N <= tile.source_elements.size(); i += N)
        store(shares + i, load_as<V>(grad + i) / load<V>(divisors + i));
      for (; i < tile.source_elements.size(); ++i)
        shares[i] = load_one<Number>(grad + i) / divisors[i];

      const int last = tile.pass_count - 1;
      for (int pass = 0; pass < last; ++pass)
        passes.run(tile.passes[pass], passes.between(pass), passes.between(pass + 1));
      passes.run(tile.passes[last], passes.between(last),
                 StoredSums<Stored>{arrays.grad_input + tile.target_elements.begin});
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
