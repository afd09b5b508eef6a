// The runs strategy's inner loops. A streak's totals are in L1, so none waits for another.
#pragma once

#include "cpu/pool/padding.isa.h"
#include "cpu/pool/runs/batches.isa.h"
#include "cpu/reduce/carry.isa.h"
#include "cpu/runtime/padded.isa.h"
#include "cpu/simd/elements.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction, class Stored>
class StreakReducer {
  using V = Vec<typename Reduction::Number>;
  using Total = typename Reduction::template Total<V>;
  using Ints = IntsFor<V>;
  static constexpr int N = kWidth<V>;
  static constexpr auto kBytes = static_cast<int64_t>(sizeof(Stored));

  // A long row goes by *groups* of four vectors, and each total takes a few groups in its turn.
  static constexpr int64_t kMostGroups = 16, kTurnBytes = 4096;

 public:
  StreakReducer(const Reduction& reduction, const RunPlan& plan, const Stored* input)
      : reduction_(reduction),
        input_(input, plan.geometry.input_size()),
        taps_(plan.packing.taps),
        step_(taps_ * plan.packing.pitch),
        groups_(least(greatest(kTurnBytes / kBytes / 4 / step_, 1), kMostGroups)),
        lane_taps_(lane_quotients<Ints>(plan.packing.pitch)) {}

  __attribute__((noinline)) void run(const Batch& batch, Total* totals) const {
    for (int64_t i = 0; i < batch.streak_count; ++i)
      reduce(batch, batch.streaks[i], totals + batch.streaks[i].slot);
  }

 private:
  TORCH_OPS_INLINE static Ints ints(int64_t value) {
    return splat<Ints>(static_cast<LaneOf<Ints>>(value));
  }

  TORCH_OPS_INLINE void reduce(const Batch& batch, const Streak& streak, Total* totals) const {
    const Reduction reduction = reduction_;
    const auto input = input_.view();
    const Ints lane_taps = lane_taps_;
    const int64_t per_vector = taps_, step = step_, turn = 4 * per_vector * groups_;
    const int64_t apart = streak.apart, slot_step = batch.slot_step;
    const int64_t ahead = greatest(streak.repeats * apart * kBytes, kStreamAhead);
    Total* const end = totals + streak.repeats * slot_step;
    const auto lift = [&](int64_t at, Ints offsets) TORCH_OPS_LAMBDA_INLINE {
      prefetch(input.array, at * kBytes + ahead);
      return reduction.lift(load_as<V>(input.mostly_within(at)), offsets);
    };

    const Total start = reduction.template identity<V>(ints(streak.offset));
    for (Total* total = totals; total != end; total += slot_step) *total = start;
    Carries<Reduction, V, RunPlan::kMostTotals> carries(totals, streak.repeats, slot_step);
    batch.for_each_run(streak, [&](int64_t at, int64_t taps, int64_t offset) TORCH_OPS_LAMBDA_INLINE {
      while (taps > 0) {
        const Ints offsets = lane_taps + ints(offset);
        int64_t taken = per_vector, moved = step, merges = 1, first = at;
        if (taps < 4 * per_vector) {
          const auto is_real = lane_taps < ints(least(taps, per_vector));
          for (Total* total = totals; total != end; total += slot_step, first += apart)
            *total = reduction.merge(*total, without_padding(reduction, is_real, lift(first, offsets)));
        } else {
          const int64_t most = least(taps, turn) - 4 * per_vector;
          for (Total* total = totals; total != end; total += slot_step, first += apart) {
            Total sum = *total;
            for (taken = moved = merges = 0; taken <= most; ++merges) {
              Total four[4];
              TORCH_OPS_UNROLL for (Total& one : four) {
                one = lift(first + moved, offsets + ints(taken));
                taken += per_vector;
                moved += step;
              }
              sum = reduction.merge(sum, reduction.merge(reduction.merge(four[0], four[1]),
                                                         reduction.merge(four[2], four[3])));
            }
            *total = sum;
          }
        }
        carries.count(reduction, merges, kMostGroups);
        taps -= taken;
        offset += taken;
        if (taps > 0) at += moved;
      }
    });
    carries.settle(reduction);
  }

  Reduction reduction_;
  Padded<Stored, N> input_;
  int64_t taps_;  // in a vector,
  int64_t step_;  // and the distance to the next
  int64_t groups_;
  Ints lane_taps_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
