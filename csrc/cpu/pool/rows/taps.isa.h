#pragma once

#include "cpu/simd/elements.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// The cells that a vector of neighbouring windows has in one row of the input.
template <int kKernel, int kStride, class V, class Stored>
class RowTaps {
  static constexpr int N = kWidth<V>;
  // Two bfloat16 fill a lane, so shifting and masking deals them.
  static constexpr bool kArePairs = kIsBFloat16<Stored> && kStride == 2;
  static constexpr int kBlock = kArePairs || kStride % 2 != 0 ? N : kCheapShuffleLanes<V>;

 public:
  static constexpr int kSpan = (N - 1) * kStride + kKernel;

  // Lanes are in an order that is cheap to shuffle to. Results are put right once, at the end.
  static constexpr int window_in(int lane) { return dealt_to<N, kStride, kBlock>(lane); }

  template <class Lanes>
  TORCH_OPS_INLINE static Lanes in_order(Lanes lanes) {
    return shuffle(lanes, lanes, [](int window) {
      int lane = 0;
      while (window_in(lane) != window) ++lane;
      return lane;
    });
  }

  // Taps that start at the same place share their loads.
  TORCH_OPS_INLINE static void read(const Stored* cells, V (&taps)[kKernel]) {
    TORCH_OPS_UNROLL for (int first = 0; first < kKernel; first += kStride) {
      const int start = first + kStride > kKernel ? kKernel - kStride : first;
      V dealt[kStride];
      if constexpr (kArePairs) {
        const auto pairs = load<Vec<uint32_t>>(cells + start);
        dealt[0] = reinterpret<V>(pairs << 16);
        dealt[1] = reinterpret<V>(pairs & 0xffff0000);
      } else {
        TORCH_OPS_UNROLL for (int i = 0; i < kStride; ++i) {
          dealt[i] = load_as<V>(cells + start + i * N);
        }
        deal<kBlock>(dealt);
      }
      TORCH_OPS_UNROLL for (int i = 0; i < kStride; ++i) {
        if (start + i >= first) taps[start + i] = dealt[i];
      }
    }
  }
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
