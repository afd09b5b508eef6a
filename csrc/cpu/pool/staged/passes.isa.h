// The forward passes over a staged tile. They are the same for every way to store a Number.
#pragma once

#include "cpu/pool/staged/long_pass.isa.h"
#include "cpu/pool/staged/lookahead.isa.h"
#include "cpu/reduce/shortcuts.isa.h"
#include "cpu/reduce/totals.isa.h"
#include "cpu/simd/shuffle.isa.h"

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
template <bool kHasOffsets, class Merger, class Reduction>
void reduce_pass(const Merger& merger, const TilePlan& plan, const Pass& pass,
                 const StagedTile<Reduction> tile, Lookaheads& lookaheads) {
  using V = Vec<typename Reduction::Number>;
  using Total = typename Reduction::template Total<V>;
  constexpr int N = kWidth<V>;
  const Merger reduction = merger;
  const Tap* const first = plan.taps.data() + pass.taps.begin;
  const Tap* const last = plan.taps.data() + pass.taps.end;
  const int64_t length = pass.length;
  const bool is_last = &pass == &plan.passes.back();
  Lookaheads ahead = lookaheads;

  for (int64_t i = 0; i < length; i += kPassVectors * N) {
    const auto term = [&](Tap tap, int v) TORCH_OPS_LAMBDA_INLINE -> Total {
      const int64_t at = i + tap.distance + v * N;
      if constexpr (Reduction::kTracksOffsets && !kHasOffsets) {
        return {load<V>(tile.totals.firsts + at), splat<IntsFor<V>>(tap.offset)};
      } else {
        return reduction.shifted(tile.totals.get(at), tap.offset);
      }
    };
    Total totals[kPassVectors];
    ahead.step();
    TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) totals[v] = term(*first, v);
    for (const Tap* tap = first + 1; tap != last; ++tap) {
      ahead.step();
      TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) {
        totals[v] = reduction.merge(totals[v], term(*tap, v));
      }
    }
    TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) {
      tile.put(reduction, is_last, i + v * N, totals[v]);
    }
  }
  lookaheads = ahead;
}

template <class Merger, class Reduction>
void reduce_passes(const Merger& merger, const TilePlan& plan, const StagedTile<Reduction>& tile,
                   Lookaheads& ahead) {
  for (const Pass& pass : plan.passes) {
    if constexpr (Reduction::kDrifts) {
      if (pass.taps.size() > plan.short_pass) {
        const bool is_last = &pass == &plan.passes.back();
        run_long_pass(
            merger, plan, pass, [tile](Tap, int64_t at) { return tile.totals.get(at); },
            [=](int64_t at, auto total) { tile.put(merger, is_last, at, total); });
        continue;
      }
    }
    if (Reduction::kTracksOffsets && &pass != &plan.passes.front()) {
      reduce_pass<Reduction::kTracksOffsets>(merger, plan, pass, tile, ahead);
    } else {
      reduce_pass<false>(merger, plan, pass, tile, ahead);
    }
  }
}

// A sum is the cheapest test. Infinities of both signs, or garbage, can raise a false alarm.
template <class Number>
bool may_hold_nan(const Number* values, int64_t size) {
  using V = Vec<Number>;
  constexpr int N = kWidth<V>;
  V sums[kPassVectors] = {};
  for (int64_t i = 0; i + kPassVectors * N <= size; i += kPassVectors * N) {
    TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) sums[v] += load<V>(values + i + v * N);
  }
  TORCH_OPS_UNROLL for (int v = 1; v < kPassVectors; ++v) sums[0] += sums[v];
  const Number sum = fold_lanes(sums[0], [](V a, V b) { return a + b; });
  return sum != sum;
}

template <class Reduction>
__attribute__((noinline)) void reduce_tile(const Reduction& reduction, const TilePlan& plan,
                                           const StagedTile<Reduction>& tile, Lookaheads& ahead) {
  if constexpr (IsFloatMaximum<Reduction>) {
    // Testing a cell costs about what one or two of its taps then save.
    const int64_t taps = plan.pass_steps * kPassVectors * kLanes<typename Reduction::Number>;
    if (taps > (Reduction::kTracksOffsets ? 1 : 2) * plan.buffer_size &&
        !may_hold_nan(tile.totals.firsts, plan.buffer_size)) {
      return reduce_passes(WithoutNaN<Reduction>{reduction}, plan, tile, ahead);
    }
  }
  reduce_passes(reduction, plan, tile, ahead);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
