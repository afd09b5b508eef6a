// The staged strategy: for any channels-first window, for few channels, and for windows large
// enough to be worth taking one axis at a time. tile_plan.h explains it.
#pragma once

#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/staged/staging.isa.h"
#include "cpu/pool/staged/tables.isa.h"
#include "cpu/reduce/carry.isa.h"
#include "cpu/reduce/reducers.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// A buffer that passes run over. It starts as zeros so that even its garbage is defined.
template <class Lane>
struct TileBuffer : Scratch<Lane> {
  explicit TileBuffer(int64_t size) : Scratch<Lane>(size) {
    if (size > 0) std::memset(this->data(), 0, size * sizeof(Lane));
  }
};

// Prefetches one side's array for the tiles to come, while the present one is computed.
template <class Element>
class TileLookahead {
 public:
  // `moves_per_step` elements are staged or unstaged in one step.
  TileLookahead(const TilePlan& plan, const TileRows& side, const Element* array,
                int64_t moves_per_step, int64_t pass_steps)
      : tile_bytes_(static_cast<double>(side.array_size * sizeof(Element)) /
                    static_cast<double>(plan.tile_count)),
        lead_(static_cast<int64_t>(tile_bytes_ * static_cast<double>(plan.tiles_per_band)) +
              kStreamAhead) {
    const auto bytes = static_cast<int64_t>(tile_bytes_) + 1;
    lookahead_ = {array, 0, bytes, ceil_div(bytes, moves_per_step * sizeof(Element)) + pass_steps};
  }

  Lookahead at(int64_t tile_index) {
    lookahead_.move_to(static_cast<int64_t>(tile_bytes_ * static_cast<double>(tile_index)) + lead_);
    return lookahead_;
  }

 private:
  double tile_bytes_;
  int64_t lead_;
  Lookahead lookahead_;
};

// The passes move both sides' lookaheads on.
struct Lookaheads {
  Lookahead read;
  Lookahead written;

  TORCH_OPS_INLINE void step() {
    read.step();
    written.step();
  }
};

// For a pass with too many taps to add in float32. `term(tap, at)` is a vector of what to add.
template <class Term>
__attribute__((noinline)) void sum_long_pass(const TilePlan& plan, const Pass& pass, float* target,
                                             const Term& term) {
  using V = Vec<float>;
  constexpr int N = kLanes<float>;
  const std::span taps(plan.taps.data() + pass.taps.begin, pass.taps.size());
  const int64_t part = plan.short_pass;
  for (int64_t i = 0; i < pass.length; i += kPassVectors * N) {
    V totals[kPassVectors] = {};
    Carry<V> carries[kPassVectors];
    for (int64_t first = 0; first < pass.taps.size(); first += part) {
      unrolled<kPassVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE { carries[v].take(totals[v]); });
      for (const Tap tap : taps.subspan(first, least(part, pass.taps.size() - first))) {
        unrolled<kPassVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
          totals[v] += term(tap, i + tap.distance + v * N);
        });
      }
    }
    unrolled<kPassVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
      carries[v].settle(totals[v]);
      store(target + i + v * N, totals[v]);
    });
  }
}

// The last pass gets `divisors`.
inline void average_long_pass(const TilePlan& plan, const Pass& pass, float* values,
                              const float* divisors) {
  using V = Vec<float>;
  sum_long_pass(plan, pass, values, [=](Tap, int64_t at) { return load<V>(values + at); });
  for (int64_t at = 0; divisors != nullptr && at < pass.length; at += kLanes<float>) {
    store(values + at, load<V>(values + at) / load<V>(divisors + at));
  }
}

// After the first pass, a cell's offset is its tap's plus the one that the earlier pass left there.
// The last pass gets `notes`.
template <bool kFirst, class Reduction, class Lane>
void reduce_pass(const Reduction& reduction, const TilePlan& plan, const Pass& pass, Lane* values,
                 IntFor<Lane>* offsets, const typename Reduction::Note* notes,
                 Lookaheads& lookaheads) {
  using V = Vec<Lane>;
  using Ints = IntsFor<V>;
  constexpr int N = kLanes<Lane>;
  const Tap* const first = plan.taps.data() + pass.taps.begin;
  const Tap* const last = plan.taps.data() + pass.taps.end;
  const int64_t length = pass.length;
  const int64_t cells_added = plan.cells_added;
  Lookaheads ahead = lookaheads;

  for (int64_t i = 0; i < length; i += kPassVectors * N) {
    const auto cell = [&](Tap tap, int v) TORCH_OPS_LAMBDA_INLINE {
      const int64_t at = i + tap.distance + v * N;
      Cell<V> result{load<V>(values + at), splat<Ints>(tap.offset)};
      if constexpr (!kFirst) result.offset += load<Ints>(offsets + at);
      return result;
    };
    Cell<V> totals[kPassVectors];
    ahead.step();
    unrolled<kPassVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE { totals[v] = cell(*first, v); });
    for (const Tap* tap = first + 1; tap != last; ++tap) {
      ahead.step();
      unrolled<kPassVectors>(
          [&](auto v) TORCH_OPS_LAMBDA_INLINE { reduction.add(totals[v], cell(*tap, v)); });
    }
    unrolled<kPassVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
      const int64_t at = i + v * N;
      if (Reduction::kUsesNotes && notes != nullptr) {
        reduction.finish(totals[v], load<Vec<typename Reduction::Note>>(notes + at), cells_added);
      }
      store(values + at, totals[v].value);
      if constexpr (Reduction::kTracksOffsets) store(offsets + at, totals[v].offset);
    });
  }
  lookaheads = ahead;
}

template <class Reduction, class Lane>
void reduce_tile(const Reduction& reduction, const TilePlan& plan, Lane* values,
                 IntFor<Lane>* offsets, const typename Reduction::Note* notes, Lookaheads& ahead) {
  for (const Pass& pass : plan.passes) {
    const auto* last_notes = &pass == &plan.passes.back() ? notes : nullptr;
    if constexpr (kAddsFloat32<Reduction>) {
      if (pass.taps.size() > plan.short_pass) {
        average_long_pass(plan, pass, values, last_notes);
        continue;
      }
    }
    if (!Reduction::kTracksOffsets || &pass == &plan.passes.front()) {
      reduce_pass<true>(reduction, plan, pass, values, offsets, last_notes, ahead);
    } else if constexpr (Reduction::kTracksOffsets) {
      reduce_pass<false>(reduction, plan, pass, values, offsets, last_notes, ahead);
    }
  }
}

// A sum is the cheapest test. Infinities of both signs, or garbage, can raise a false alarm.
template <class Lane>
bool may_hold_nan(const Lane* values, int64_t size) {
  using V = Vec<Lane>;
  constexpr int N = kLanes<Lane>;
  V sums[kPassVectors] = {};
  for (int64_t i = 0; i + kPassVectors * N <= size; i += kPassVectors * N) {
    unrolled<kPassVectors>([&](auto v)
                               TORCH_OPS_LAMBDA_INLINE { sums[v] += load<V>(values + i + v * N); });
  }
  unrolled<kPassVectors - 1>([&](auto v) TORCH_OPS_LAMBDA_INLINE { sums[0] += sums[v + 1]; });
  const Lane sum = fold_lanes(sums[0], [](V a, V b) { return a + b; });
  return sum != sum;
}

template <class Reduction>
void pool_staged(const Reduction& reduction, const PoolGeometry& geometry, const TilePlan& plan,
                 const PoolArrays<typename Reduction::Stored>& arrays) {
  using Lane = typename Reduction::Lane;
  constexpr bool kTracks = Reduction::kTracksOffsets;
  parallel_for(plan.tile_count, plan.buffer_size, [&](Range indices) {
    TileRows input(geometry, plan, Side::input, /*is_read=*/true);
    TileRows output(geometry, plan, Side::output, /*is_read=*/false);
    TileNotes<Reduction> notes(geometry, plan, Reduction::kUsesNotes, /*is_read=*/false);
    const TileBuffer<Lane> values(plan.buffer_size);
    const TileBuffer<IntFor<Lane>> offsets(kTracks ? plan.buffer_size : 0);

    TileLookahead input_ahead(plan, input, arrays.input, kLanes<Lane>, plan.pass_steps);
    TileLookahead output_ahead(plan, output, arrays.output, kLanes<Lane>, plan.pass_steps);

    Tile tile = plan.tile(indices.begin);
    for (int64_t index = indices.begin; index < indices.end; ++index, plan.advance(tile)) {
      input.move_to(tile);
      output.move_to(tile);
      Lookaheads ahead{input_ahead.at(index), output_ahead.at(index)};
      stage(input, arrays.input, values.data(), reduction.neutral(), ahead.read);
      const auto reduce = [&](const auto& variant) {
        reduce_tile(variant, plan, values.data(), offsets.data(), notes.for_tile(tile), ahead);
      };
      if constexpr (Reduction::kIsMax && std::is_floating_point_v<Lane>) {
        // Testing a cell costs about what one or two of its taps then save.
        const bool is_worth_testing =
            plan.pass_steps * kPassVectors * kLanes<Lane> > (kTracks ? 1 : 2) * plan.buffer_size;
        is_worth_testing && !may_hold_nan(values.data(), plan.buffer_size)
            ? reduce(WithoutNaN<Reduction>())
            : reduce(reduction);
      } else {
        reduce(reduction);
      }
      unstage_output(output, values.data(), arrays.output, ahead.written);
      if constexpr (kTracks) {
        arrays.offsets.visit([&](auto* to) {
          Lookahead offsets_ahead = TileLookahead(plan, output, to, kLanes<Lane>, 0).at(index);
          unstage_output(output, offsets.data(), to, offsets_ahead);
        });
      }
    }
  });
}

// Sums the gradients of the windows that read each cell, or with kSelects, that chose it.
template <bool kSelects, class Lane>
void spread_pass(const TilePlan& plan, const Pass& pass, Lane* buffer, const IntFor<Lane>* offsets,
                 Lookaheads& lookaheads) {
  using V = Vec<Lane>;
  constexpr int N = kLanes<Lane>;
  const std::span taps(plan.taps.data() + pass.taps.begin, pass.taps.size());
  const Lane* const source = buffer + pass.source;
  Lane* const target = buffer + pass.target;
  const auto term = [=](Tap tap, int64_t at) TORCH_OPS_LAMBDA_INLINE {
    const V grad = load<V>(source + at);
    return kSelects ? (load<IntsFor<V>>(offsets + at) == tap.offset ? grad : V{}) : grad;
  };
  if constexpr (std::is_same_v<Lane, float>) {
    if (pass.taps.size() > plan.short_pass) return sum_long_pass(plan, pass, target, term);
  }
  const int64_t length = pass.length;
  Lookaheads ahead = lookaheads;

  for (int64_t i = 0; i < length; i += kPassVectors * N) {
    V totals[kPassVectors] = {};
    for (const Tap tap : taps) {
      ahead.step();
      unrolled<kPassVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
        totals[v] += term(tap, i + tap.distance + v * N);
      });
    }
    unrolled<kPassVectors>([&](auto v)
                               TORCH_OPS_LAMBDA_INLINE { store(target + i + v * N, totals[v]); });
  }
  lookaheads = ahead;
}

template <bool kSelects, class Stored>
void adjoint_staged(const PoolGeometry& geometry, const TilePlan& plan,
                    const AdjointArrays<Stored>& arrays) {
  using Lane = Compute<Stored>;
  using V = Vec<Lane>;
  constexpr int N = kLanes<Lane>;
  const int64_t staged_size = plan.layout.phase_pitch;
  parallel_for(plan.tile_count, plan.buffer_size, [&](Range indices) {
    TileRows output(geometry, plan, Side::output, /*is_read=*/true);
    TileRows input(geometry, plan, Side::input, /*is_read=*/false);
    TileNotes<Mean<Stored>> divisors(geometry, plan, !kSelects, /*is_read=*/true);
    const TileBuffer<Lane> buffer(plan.buffer_size);
    const TileBuffer<IntFor<Lane>> offsets(kSelects ? staged_size + kPassVectors * N : 0);

    TileLookahead output_ahead(plan, output, arrays.grad, N, plan.pass_steps);
    TileLookahead offsets_ahead(plan, output, arrays.offsets, N, 0);
    TileLookahead input_ahead(plan, input, arrays.grad_input, N, plan.pass_steps);

    Tile tile = plan.tile(indices.begin);
    for (int64_t index = indices.begin; index < indices.end; ++index, plan.advance(tile)) {
      output.move_to(tile);
      input.move_to(tile);
      Lookaheads ahead{output_ahead.at(index), input_ahead.at(index)};
      stage(output, arrays.grad, buffer.data(), Lane(0), ahead.read);
      if constexpr (kSelects) {
        Lookahead own = offsets_ahead.at(index);
        stage(output, arrays.offsets, offsets.data(), IntFor<Lane>(0), own);
      } else {
        const Lane* divisor = divisors.for_tile(tile);
        Lane* const grads = buffer.data();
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
