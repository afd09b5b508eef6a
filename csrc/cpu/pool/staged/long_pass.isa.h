#pragma once

#include <span>

#include "cpu/pool/staged/tile_plan.h"
#include "cpu/reduce/carry.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// A pass with too many taps to merge in float32. `term(tap, at)` is a vector of totals to merge,
// and `put(at, total)` takes a result.
template <class Reduction, class Term, class Put>
__attribute__((noinline)) void run_long_pass(const Reduction& reduction, const TilePlan& plan,
                                             const Pass& pass, const Term& term, const Put& put) {
  using V = Vec<float>;
  constexpr int N = kLanes<float>;
  const std::span taps(plan.taps.data() + pass.taps.begin, pass.taps.size());
  const int64_t part = plan.short_pass;
  for (int64_t i = 0; i < pass.length; i += kPassVectors * N) {
    typename Reduction::template Total<V> totals[kPassVectors];
    Carry<Reduction, V> carries[kPassVectors];
    TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) {
      totals[v] = reduction.template identity<V>();
      carries[v].start(reduction);
    }
    for (int64_t first = 0; first < pass.taps.size(); first += part) {
      TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) carries[v].take(reduction, totals[v]);
      for (const Tap tap : taps.subspan(first, least(part, pass.taps.size() - first))) {
        TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) {
          totals[v] = reduction.merge(totals[v], term(tap, i + tap.distance + v * N));
        }
      }
    }
    TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) {
      carries[v].settle(reduction, totals[v]);
      put(i + v * N, totals[v]);
    }
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
