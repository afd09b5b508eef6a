// The tabled strategy, which follows a table (see table.h) for several units at once.
#pragma once

#include "core/strategy.h"
#include "cpu/permute/table.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Word>
void shuffle_units(const Units& units, const MoveTable& table, const Word* from, Word* to) {
  constexpr int kAtOnce = 4, N = kPermutedLanes<Word>;
  using V = Vec<Word, N>;
  using Pick = IntFor<Word>;
  const int64_t steps = table.shuffles.bounds.back();
  const Scratch<Pick> all_picks(steps * N);
  for (int64_t i = 0; i < steps * N; ++i) all_picks[i] = Pick{table.shuffles.picks.data()[i]};

  parallel_for(units.between.count, units.within.count, [&, from, to](Range some) {
    const std::span vectors(table.vectors.data(), table.vectors.size());
    const int64_t* const bounds = table.shuffles.bounds.data();
    const int64_t* const starts = table.shuffles.starts.data();
    const Pick* const picks_of_steps = all_picks.data();
    MoveWalk walk(units.between, some.begin);
    MoveLoops::Place own[kAtOnce], next[kAtOnce];
    // The last unit is repeated as often as need be.
    int64_t number = some.begin;
    const auto find_next = [&] {
      for (MoveLoops::Place& unit : next) {
        unit = walk.place;
        if (++number < some.end) walk.advance();
      }
    };
    find_next();
    for (int64_t first = some.begin; first < some.end; first += kAtOnce) {
      TORCH_OPS_UNROLL for (int i = 0; i < kAtOnce; ++i) own[i] = next[i];
      find_next();
      int64_t step = 0;
      for (const int64_t* end = bounds + 1; const MoveTable::Vector vector : vectors) {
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
  });
}

// Element by element, through a table of a unit's addresses in the depth form.
template <bool kToSpace, class Word>
void copy_units(const Units& units, const Word* from, Word* to) {
  const Scratch<int64_t> addresses(units.within.count);
  MoveWalk within(units.within, 0);
  for (int64_t i = 0; i < units.within.count; ++i, within.advance())
    addresses[i] = kToSpace ? within.place.from : within.place.to;

  parallel_for(units.between.count, units.within.count, [&](Range some) {
    constexpr int kGroup = 8;
    const int64_t* const table = addresses.data();
    const int64_t count = units.within.count;
    MoveWalk walk(units.between, some.begin);
    for (int64_t unit = some.begin; unit < some.end; ++unit, walk.advance()) {
      const Word* const source = from + walk.place.from;
      Word* const target = to + walk.place.to;
      const auto move = [&](int64_t i) TORCH_OPS_LAMBDA_INLINE {
        store(target + (kToSpace ? i : table[i]), load<Word>(source + (kToSpace ? table[i] : i)));
      };
      int64_t i = 0;
      for (; i + kGroup <= count; i += kGroup) {
        prefetch(source + (kToSpace ? table[i] : i), kStreamAhead);
        prefetch(target + (kToSpace ? i : table[i]), kStreamAhead);
        TORCH_OPS_UNROLL for (int j = 0; j < kGroup; ++j) move(i + j);
      }
      for (; i < count; ++i) move(i);
    }
  });
}

template <class Word>
void move_by_table(const Rearrangement& job) {
  announce(Strategy::tabled);
  constexpr int N = kPermutedLanes<Word>;
  for (const Units& units : cut_into_units(job).parts) {
    if (units.within.count == 0) continue;
    const Word* const from = reinterpret_cast<const Word*>(job.from) + units.origin.from;
    Word* const to = reinterpret_cast<Word*>(job.to) + units.origin.to;
    if constexpr (N > 2) {
      constexpr int64_t kFewestUnits = 64;
      if (units.within.count >= N && units.between.count >= kFewestUnits) {
        const MoveTable table(units.within, N);
        // A step that serves only a lane or two is slower than copying those.
        if (uses(Strategy::shuffled_units,
                 2 * units.within.count > 5 * table.shuffles.bounds.back())) {
          shuffle_units(units, table, from, to);
          continue;
        }
      }
    }
    (job.to_space ? copy_units<true, Word> : copy_units<false, Word>)(units, from, to);
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
