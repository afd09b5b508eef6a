// The forward passes over a staged tile. They are the same for every way to store a Number.
#pragma once

#include "cpu/pool/staged/lookahead.isa.h"
#include "cpu/reduce/order.isa.h"
#include "cpu/reduce/totals.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction>
struct StagedTile {
  using Number = typename Reduction::Number;
  using Divisor = typename Reduction::Divisor;

  Totals<Reduction> totals;
  const Divisor* divisors;
  const IntFor<Number>* first_reals;

  // The last pass leaves results in the totals' first parts.
  template <class Total>
  TORCH_OPS_INLINE void put(const Reduction& reduction, bool is_last, int64_t at,
                            Total total) const {
    using V = Vec<Number>;
    if (!is_last) return totals.set(at, total);
    if constexpr (Reduction::kTracksOffsets) {
      total = reduction.merge(reduction.template identity<V>(load<IntsFor<V>>(first_reals + at)),
                              total);
      store(totals.seconds + at, total.second);
    }
    Vec<Divisor, kWidth<V>> divisor{};
    if constexpr (Reduction::kDivides) divisor = load<decltype(divisor)>(divisors + at);
    store(totals.firsts + at, reduction.finish(total, divisor));
  }
};

// A cell's offset is its tap's, plus any that an earlier pass left there.
template <bool kHasOffsets, class Reduction>
void reduce_pass(const Reduction reduction, const TilePlan& plan, const Pass& pass,
                 const StagedTile<Reduction> tile, Lookaheads& lookaheads) {
  using V = Vec<typename Reduction::Number>;
  using Total = typename Reduction::template Total<V>;
  constexpr int N = kWidth<V>;
  const Tap* const taps = plan.taps.data() + pass.taps.begin;
  const int64_t count = pass.taps.size();
  const int64_t length = pass.length, target = pass.target;
  const bool is_last = &pass == &plan.passes.back();
  Lookaheads ahead = lookaheads;

  for (int64_t i = 0; i < length; i += kPassVectors * N) {
    const auto term = [&](int64_t step, int v) TORCH_OPS_LAMBDA_INLINE -> Total {
      const Tap& tap = taps[in_merge_order<Reduction>(step, count)];
      const int64_t at = i + tap.distance + v * N;
      if constexpr (Reduction::kTracksOffsets && !kHasOffsets) {
        return {load<V>(tile.totals.firsts + at), splat<IntsFor<V>>(tap.offset)};
      } else {
        return reduction.shifted(tile.totals.get(at), tap.offset);
      }
    };
    Total totals[kPassVectors];
    ahead.step();
    TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) totals[v] = term(0, v);
    for (int64_t step = 1; step < count; ++step) {
      ahead.step();
      TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) {
        totals[v] = merge_next(reduction, totals[v], term(step, v));
      }
    }
    TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) {
      tile.put(reduction, is_last, target + i + v * N, totals[v]);
    }
  }
  lookaheads = ahead;
}

template <class Reduction>
__attribute__((noinline)) void reduce_tile(const Reduction& reduction, const TilePlan& plan,
                                           const StagedTile<Reduction>& tile, Lookaheads& ahead) {
  reduce_pass<false>(reduction, plan, plan.passes.front(), tile, ahead);
  for (size_t i = 1; i < plan.passes.size(); ++i)
    reduce_pass<Reduction::kTracksOffsets>(reduction, plan, plan.passes[i], tile, ahead);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
