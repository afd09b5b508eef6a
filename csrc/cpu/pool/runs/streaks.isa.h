// The runs strategy's inner loops. A streak's totals are in L1, so none waits for another.
#pragma once

#include "cpu/pool/padding.isa.h"
#include "cpu/pool/runs/batches.isa.h"
#include "cpu/reduce/carry.isa.h"
#include "cpu/reduce/math.isa.h"
#include "cpu/runtime/padded.isa.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction, class Stored>
class StreakReducer {
  using V = Vec<typename Reduction::Number>;
  using Total = typename Reduction::template Total<V>;
  using Ints = IntsFor<V>;
  static constexpr int N = kWidth<V>;
  static constexpr auto kBytes = static_cast<int64_t>(sizeof(Stored));

  // A long row is cut into segments. Each total of a streak takes one segment before any takes the
  // next, which keeps the chains of additions short and the reads close together.
  static constexpr int64_t kMostGroups = 32, kSegmentBytes = 4096;  // a group is four vectors

 public:
  StreakReducer(const Reduction& reduction, const RunPlan& plan, const Stored* input)
      : reduction_(reduction),
        input_(input, plan.geometry.input_size()),
        taps_(plan.packing.taps),
        step_(taps_ * plan.packing.pitch),
        segment_(plan.vectors == 1
                     ? 4 * kMostGroups + 1
                     : 4 * least(greatest(kSegmentBytes / kBytes / 4 / step_, 1), kMostGroups) + 1),
        is_wide_(plan.vectors > 1),
        lane_taps_(lane_quotients<Ints>(plan.packing.pitch)) {}

  __attribute__((noinline)) void run(const Batch& batch, Total* totals) const {
    for (int64_t i = 0; i < batch.streak_count; ++i)
      reduce(batch, batch.streaks[i], totals + batch.streaks[i].first_total);
  }

 private:
  TORCH_OPS_INLINE static Ints ints(int64_t value) {
    return splat<Ints>(static_cast<LaneOf<Ints>>(value));
  }

  // How many bytes ahead to prefetch.
  TORCH_OPS_INLINE int64_t lead_of(const Streak& streak) const {
    // The next segment or, if each tap is a stream of its own, a little way along that.
    if (is_wide_)
      return step_ * kBytes > kStreamAhead ? kStreamAhead / 4 : segment_ * step_ * kBytes;
    if (streak.repeats == 1) return kStreamAhead;
    // A later window, or the next streak if this one is gone over several times.
    const int64_t apart = streak.apart * kBytes;
    return streak.cells.size() > streak.width ? greatest(streak.repeats * apart, kStreamAhead)
                                              : round_up(kStreamAhead, apart);
  }

  TORCH_OPS_INLINE void reduce(const Batch& batch, const Streak& streak, Total* totals) const {
    const Reduction reduction = reduction_;
    const auto input = input_.view();
    const int64_t step = step_, apart = streak.apart, total_step = batch.total_step;
    const int64_t ahead = lead_of(streak);
    const Ints per_vector = ints(taps_);
    Total* const end = totals + streak.repeats * total_step;

    const Total start = reduction.template identity<V>(ints(streak.offset));
    bool is_started = false;
    Carries<Reduction, V, RunPlan::kMostTotals> carries(totals, streak.repeats, total_step);
    // Only a row's last vector can hold garbage for taps. A step is more than half a vector, so
    // only its last two can reach past the input.
    const auto take_segment = [&](int64_t at, int64_t whole, int64_t last_taps,
                                  int64_t offset) TORCH_OPS_LAMBDA_INLINE {
      const auto is_real = lane_taps_ < ints(last_taps);
      const Ints first_offsets = VectorMath::plus(lane_taps_, ints(offset));
      for (Total* total = totals; total != end; total += total_step, at += apart) {
        const Stored* cells = input.array + at;
        Ints offsets = first_offsets;
        const auto next = [&](bool may_overrun) TORCH_OPS_LAMBDA_INLINE {
          prefetch(cells, ahead);
          const Total cell =
              reduction.lift(load_as<V>(may_overrun ? input.mostly_within(cells) : cells), offsets);
          cells += step;
          offsets = VectorMath::plus(offsets, per_vector);
          return cell;
        };
        Total sum = is_started ? *total : start;
        int64_t left = whole;
        for (; left >= 4; left -= 4) {
          const Total a = next(false), b = next(false), c = next(false), d = next(true);
          sum = reduction.merge(sum, reduction.merge(reduction.merge(a, b), reduction.merge(c, d)));
        }
        for (; left > 0; --left) sum = reduction.merge(sum, next(true));
        const Total last = next(true);
        *total = reduction.merge(sum, without_padding(reduction, is_real, last));
      }
      is_started = true;
      carries.count(reduction, (whole >> 2) + (whole & 3) + 1, kMostGroups + 3);
    };
    int64_t known_taps = 0, vectors = 0;  // most runs are as long as the last
    batch.for_each_run(
        streak, [&](int64_t at, int64_t taps, int64_t offset) TORCH_OPS_LAMBDA_INLINE {
          if (taps != known_taps) vectors = taps <= taps_ ? 1 : ceil_div(taps, taps_);
          known_taps = taps;
          for (int64_t done = 0; done < vectors; done += segment_) {
            const int64_t whole = least(vectors - done, segment_) - 1;
            take_segment(at + done * step, whole, least(taps - (done + whole) * taps_, taps_),
                         offset + done * taps_);
          }
        });
    // A window at an edge may have fewer cells than pieces.
    for (Total* total = totals; !is_started && total != end; total += total_step) *total = start;
    carries.settle(reduction);
  }

  Reduction reduction_;
  Padded<Stored, N> input_;
  int64_t taps_;     // in a vector
  int64_t step_;     // from one vector to the next
  int64_t segment_;  // the most vectors in a segment
  bool is_wide_;     // the channels need several vectors, so a streak is one window
  Ints lane_taps_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
