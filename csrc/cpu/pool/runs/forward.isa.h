// The runs strategy. plan.h explains it.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/runs/batches.isa.h"
#include "cpu/pool/runs/folding.isa.h"
#include "cpu/pool/runs/streaks.isa.h"
#include "cpu/reduce/totals.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction, class Stored>
class RunPool {
  using Divisor = typename Reduction::Divisor;
  using V = Vec<typename Reduction::Number>;
  using Total = typename Reduction::template Total<V>;
  static constexpr int N = kWidth<V>;
  using Divisors = Vec<Divisor, N>;

 public:
  RunPool(const Reduction& reduction, const RunPlan& plan, const PoolArrays<Stored>& arrays)
      : reduction_(reduction),
        plan_(plan),
        arrays_(arrays),
        channels_(plan.geometry.channels),
        reducer_(reduction, plan, as_loaded(arrays.input)),
        folding_(reduction, plan),
        partial_(plan.per_window > 1 ? plan.pieces * channels_ + N : 0, kZeroed) {}

  // Returns false, with the result unfinished, if only the cells' order could break a tie.
  bool run() const {
    for_each_batch(plan_, this, [](const void* self, const Batch& batch) {
      static_cast<const RunPool*>(self)->run(batch);
    });
    if (plan_.per_window > 1 && !is_in_doubt_) merge_pieces();
    return !is_in_doubt_;
  }

 private:
  void run(const Batch& batch) const {
    if (__atomic_load_n(&is_in_doubt_, __ATOMIC_RELAXED)) return;
    const int64_t count = batch.pieces.size(), at_once = folding_.windows;
    Total totals[RunPlan::kMostTotals + 1];
    reducer_.run(batch, totals);
    if (at_once > 1 && !folding_.run(totals, count))
      return __atomic_store_n(&is_in_doubt_, true, __ATOMIC_RELAXED);

    Divisor divisors[RunPlan::kMostTotals + N];
    if constexpr (Reduction::kDivides) batch.list_divisors(divisors, N);
    const Total* total = totals;
    for (int64_t i = 0; i < count; i += at_once) {
      const int64_t at = (batch.pieces.begin + i) * channels_ + batch.channels.begin;
      const int64_t size = least(at_once, count - i) * batch.channels.size();
      Divisors own{};
      if constexpr (Reduction::kDivides)
        own =
            permute(load<Divisors>(divisors + i), convert<IntFor<Divisor>>(folding_.lane_windows));
      for (int64_t j = 0; j < size; j += N, ++total) {
        plan_.per_window == 1 ? put(at + j, *total, own, size - j)
                              : partial_.view().set_first(at + j, *total, least(size - j, N));
      }
    }
  }

  void merge_pieces() const {
    const int64_t parts = plan_.per_window;
    for (int64_t window = 0; window * parts < plan_.pieces; ++window) {
      const auto divisors = splat<Divisors>(static_cast<Divisor>(plan_.divisor_of(window)));
      for (int64_t channel = 0; channel < channels_; channel += N) {
        const Totals<Reduction> pieces = partial_.view().from(window * parts * channels_ + channel);
        Total total = pieces.get(0);
        Carry<Reduction, V> carry;
        carry.start(reduction_);
        for (int64_t part = 1; part < parts; ++part) {
          carry.take(reduction_, total);
          total = reduction_.merge(total, pieces.get(part * channels_));
        }
        carry.settle(reduction_, total);
        put(window * channels_ + channel, total, divisors, channels_ - channel);
      }
    }
  }

  __attribute__((noinline)) void put(int64_t at, const Total& total, Divisors divisors,
                                     int64_t count) const {
    arrays_.put_first(at, reduction_, total, divisors, count);
  }

  Reduction reduction_;
  const RunPlan& plan_;
  PoolArrays<Stored> arrays_;
  int64_t channels_;
  StreakReducer<Reduction, Loaded<Stored>> reducer_;
  Folding<Reduction> folding_;
  ScratchTotals<Reduction> partial_;  // of each piece, if a window has several
  mutable bool is_in_doubt_ = false;
};

template <class Reduction, class Stored>
void pool_runs(const Reduction& reduction, const PoolGeometry& geometry,
               const PoolArrays<Stored>& arrays) {
  announce(Strategy::runs);
  const RunPlan plan(geometry, kLanes<typename Reduction::Number>);
  if (RunPool(reduction, plan, arrays).run()) return;
  if constexpr (kMayMisorderTies<Reduction>) {
    using Tracking = torch_ops::Reduction<typename Reduction::Rule, /*kTracks=*/true>;
    pool_runs(Tracking{reduction.reducer}, geometry, arrays);
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
