// The tabled strategy, which follows a table (see table.h) for several units at once.
#pragma once

#include "core/strategy.h"
#include "cpu/permute/table.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <int N, class Word>
void follow_table(const Units& units, const Word* from, Word* to) {
  constexpr int kAtOnce = 4;
  using Pick = IntFor<Word>;
  const MoveTable table(units.within, N);
  const int64_t steps = table.shuffles.bounds.back();
  const Scratch<Pick> all_picks(steps * N);
  for (int64_t i = 0; i < steps * N; ++i) all_picks[i] = Pick{table.shuffles.picks.data()[i]};

  parallel_for(units.between.count, units.within.count, [&, from, to](Range some) {
    const MoveLoops between = units.between;
    const std::span vectors(table.vectors.data(), table.vectors.size());
    const int64_t *const bounds = table.shuffles.bounds.data(), *const starts =
                                                                    table.shuffles.starts.data();
    const Pick* const picks_of_steps = all_picks.data();
    int64_t counters[MoveLoops::kMost], number = some.begin;
    for (int64_t i = 0, rest = number; i < between.rank; rest /= between.loops[i++].count)
      counters[i] = rest % between.loops[i].count;
    MoveLoops::Place place = between.place_of(number), own[kAtOnce], next[kAtOnce];
    // The last unit is repeated as often as need be.
    const auto find_next = [&] {
      for (MoveLoops::Place& unit : next) {
        unit = place;
        if (++number < some.end) between.advance(counters, place);
      }
    };
    find_next();
    for (int64_t first = some.begin; first < some.end; first += kAtOnce) {
      TORCH_OPS_UNROLL for (int i = 0; i < kAtOnce; ++i) own[i] = next[i];
      find_next();
      int64_t step = 0;
      for (const int64_t* end = bounds + 1; const MoveTable::Vector vector : vectors) {
        if constexpr (N == 1) {
          TORCH_OPS_UNROLL for (const MoveLoops::Place unit : own) {
            store(to + unit.to + vector.to, load<Word>(from + unit.from + starts[step]));
          }
          ++step;
        } else {
          using V = Vec<Word, N>;
          V made[kAtOnce] = {};
          for (const int64_t last = *end++; step < last; ++step) {
            const auto picks = load<IntsFor<V>>(picks_of_steps + step * N);
            TORCH_OPS_UNROLL for (int i = 0; i < kAtOnce; ++i) {
              const V picked = permute(load<V>(from + starts[step] + own[i].from), picks);
              made[i] = picks >= 0 ? picked : made[i];
            }
          }
          TORCH_OPS_UNROLL for (int i = 0; i < kAtOnce; ++i) {
            prefetch(from + next[i].from + vector.prefetched);
            prefetch(to + next[i].to + vector.to);
            Word* const target = to + own[i].to + vector.to;
            vector.lanes == N ? store(target, made[i]) : store_first(target, made[i], vector.lanes);
          }
        }
      }
    }
  });
}

template <class Word>
void move_by_table(const Rearrangement& job) {
  announce(Strategy::tabled);
  constexpr int N = kPermutedLanes<Word>;
  for (const Units& units : cut_into_units(job).parts) {
    if (units.within.count == 0) continue;
    (units.within.count >= N
         ? follow_table<N, Word>
         : follow_table<1, Word>)(units,
                                  reinterpret_cast<const Word*>(job.from) + units.origin.from,
                                  reinterpret_cast<Word*>(job.to) + units.origin.to);
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
