// Merges the taps in each window's lanes, and packs several windows into a vector. Each round deals
// two vectors into their even and odd lanes, so it costs less than one merge for each window:
//
//     a0 a1 a2 a3, b0 b1 b2 b3  ->  a01 a23 b01 b23
//     c0 c1 c2 c3, d0 d1 d2 d3  ->  c01 c23 d01 d23  ->  a b c d
#pragma once

#include <limits>

#include "core/reduction.h"
#include "cpu/pool/padding.isa.h"
#include "cpu/pool/runs/plan.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// The first of equal cells must win, which shows for 0 and -0. Folding merges lanes out of order,
// and only offsets could tell which cell was first.
template <class Reduction>
inline constexpr bool kMayMisorderTies = Reduction::kSelects && !Reduction::kTracksOffsets &&
                                         std::is_floating_point_v<typename Reduction::Number>;

template <class Reduction>
class Folding {
  using V = Vec<typename Reduction::Number>;
  using Total = typename Reduction::template Total<V>;
  using Ints = IntsFor<V>;
  using Int = LaneOf<Ints>;
  static constexpr int N = kWidth<V>;

 public:
  __attribute__((noinline)) Folding(const Reduction& reduction, const RunPlan& plan)
      : windows(plan.packing.pixels),
        lane_windows(lane_quotients<Ints>(plan.geometry.channels)),
        reduction_(reduction),
        is_spread_(plan.packing.pitch == 1) {
    const Ints lanes = lane_numbers<Ints>(), taps = lanes & static_cast<Int>(windows - 1);
    const Ints channels = lane_quotients<Ints>(windows);
    const auto count = static_cast<Int>(least(plan.geometry.channels, N));
    is_real_ = (taps < static_cast<Int>(plan.packing.taps)) & (channels < count);
    spreading_ = taps * static_cast<Int>(least(plan.packing.pitch, N)) + channels;
    packing_ = lanes + lane_windows * static_cast<Int>(N / windows - count);
  }

  // Folds `count` totals, in place. Returns false if only the cells' order could break a tie.
  __attribute__((noinline)) bool run(Total* totals, int64_t count) const {
    const Reduction reduction = reduction_;
    for (int64_t i = 0; i < count && !is_spread_; ++i)
      totals[i] = without_padding(reduction, is_real_, permuted(totals[i], spreading_));
    // Two equal floats differ only if one is -0, whose bits are the least integer.
    Ints lowest{};
    for (int64_t taps = windows; taps > 1; taps /= 2, count = (count + 1) / 2) {
      totals[count] = totals[count - 1];
      for (int64_t i = 0; i < count; i += 2) {
        const Total even = map_parts(Dealt<0>(), totals[i], totals[i + 1]);
        const Total odd = map_parts(Dealt<1>(), totals[i], totals[i + 1]);
        if constexpr (kMayMisorderTies<Reduction>)
          lowest = lower(lowest, lower(reinterpret<Ints>(even), reinterpret<Ints>(odd)));
        totals[i / 2] = merge_in_order(reduction, even, odd);
      }
    }
    for (int64_t i = 0; i < count; ++i) totals[i] = permuted(totals[i], packing_);
    return !has_lane(lowest, std::numeric_limits<Int>::lowest());
  }

  const int64_t windows;    // in a folded vector
  const Ints lane_windows;  // which of them each lane has

 private:
  template <int kWay>
  struct Dealt {
    template <class Part>
    TORCH_OPS_INLINE Part operator()(Part a, Part b) const {
      return shuffle(a, b, PickDealt<N, 2, N, kWay>());
    }
  };

  TORCH_OPS_INLINE static Total permuted(Total total, Ints picks) {
    return map_parts([&](auto part) TORCH_OPS_LAMBDA_INLINE { return permute(part, picks); },
                     total);
  }

  TORCH_OPS_INLINE static Ints lower(Ints a, Ints b) { return a < b ? a : b; }

  TORCH_OPS_INLINE static Total merge_in_order(const Reduction& reduction, Total a, Total b) {
    if constexpr (Reduction::kTracksOffsets) {
      const auto is_earlier = a.second < b.second;
      const auto pick = [&](auto x, auto y) TORCH_OPS_LAMBDA_INLINE { return is_earlier ? x : y; };
      return reduction.merge(map_parts(pick, a, b), map_parts(pick, b, a));
    } else {
      return reduction.merge(a, b);
    }
  }

  Reduction reduction_;
  bool is_spread_;  // as [channel][tap], with no garbage
  Ints is_real_, spreading_, packing_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
