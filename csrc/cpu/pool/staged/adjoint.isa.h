// The staged strategy, for the adjoints.
#pragma once

#include <span>

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/staged/lookahead.isa.h"
#include "cpu/pool/staged/staging.isa.h"
#include "cpu/pool/staged/tables.isa.h"
#include "cpu/pool/staged/unstaging.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Sums the gradients of the windows that read each cell, or with kSelects, that chose it.
template <bool kSelects, class Number>
__attribute__((noinline)) void spread_pass(const TilePlan& plan, const Pass& pass, Number* buffer,
                                           const IntFor<Number>* offsets, Lookaheads& lookaheads) {
  using V = Vec<Number>;
  constexpr int N = kLanes<Number>;
  const std::span taps(plan.taps.data() + pass.taps.begin, pass.taps.size());
  const Number* const source = buffer + pass.source;
  Number* const target = buffer + pass.target;
  const auto term = [=](Tap tap, int64_t at) TORCH_OPS_LAMBDA_INLINE {
    const V grad = load<V>(source + at);
    return kSelects ? (load<IntsFor<V>>(offsets + at) == tap.offset ? grad : V{}) : grad;
  };
  const int64_t length = pass.length;
  Lookaheads ahead = lookaheads;

  for (int64_t i = 0; i < length; i += kPassVectors * N) {
    V totals[kPassVectors] = {};
    for (const Tap tap : taps) {
      ahead.step();
      TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) {
        totals[v] += term(tap, i + tap.distance + v * N);
      }
    }
    TORCH_OPS_UNROLL for (int v = 0; v < kPassVectors; ++v) store(target + i + v * N, totals[v]);
  }
  lookaheads = ahead;
}

template <bool kSelects, class Stored>
void adjoint_staged(const PoolJob& job, const AdjointArrays<Stored>& arrays) {
  announce(Strategy::staged);
  const PoolGeometry& geometry = job.geometry;
  TilePlan plan(job);
  plan.schedule();
  using Number = Compute<Stored>;
  using V = Vec<Number>;
  constexpr int N = kLanes<Number>;
  const int64_t staged_size = plan.layout.phase_pitch;
  parallel_for(plan.tile_count, plan.buffer_size, [&](Range indices) {
    TileRows output(geometry, plan, Side::output, /*is_read=*/true);
    TileRows input(geometry, plan, Side::input, /*is_read=*/false);
    TileTable<Divisors<Number>, !kSelects> divisors(geometry, plan, /*is_read=*/true);
    const Scratch<Number> buffer(plan.buffer_size, kZeroed);
    const Scratch<IntFor<Number>> offsets(kSelects ? staged_size + kPassVectors * N : 0, kZeroed);

    TileLookahead output_ahead(plan, output, arrays.grad, N, plan.pass_steps);
    TileLookahead offsets_ahead(plan, output, arrays.offsets, N, 0);
    TileLookahead input_ahead(plan, input, arrays.grad_input, N, plan.pass_steps);

    Tile tile = plan.tile(indices.begin);
    for (int64_t index = indices.begin; index < indices.end; ++index, plan.advance(tile)) {
      output.move_to(tile);
      input.move_to(tile);
      Lookaheads ahead{output_ahead.at(index), input_ahead.at(index)};
      stage(output, arrays.grad, buffer.data(), Number(0), Unchanged(), ahead.read);
      if constexpr (kSelects) {
        Lookahead own = offsets_ahead.at(index);
        stage(output, arrays.offsets, offsets.data(), IntFor<Number>(0), Unchanged(), own);
      } else {
        const Number* divisor = divisors.for_tile(tile);
        Number* const grads = buffer.data();
        for (int64_t i = 0; i < staged_size; i += N) {
          store(grads + i, load<V>(grads + i) / load<V>(divisor + i));
        }
      }
      for (const Pass& pass : plan.passes)
        spread_pass<kSelects>(plan, pass, buffer.data(), offsets.data(), ahead);
      unstage(input, buffer.data() + plan.result_start, arrays.grad_input, ahead.written);
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
