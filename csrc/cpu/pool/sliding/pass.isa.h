// One axis of a sliding tile. plan.h explains it.
#pragma once

#include "core/pool_geometry.h"
#include "cpu/reduce/totals.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// From vectors [lines][cells][inner] to vectors [lines][windows][inner].
struct SlidingPass {
  int64_t lines, cells, windows, inner;
  int64_t kernel, stride;
  int64_t first_start;  // of window 0, among the cells
  int64_t offset_step;
};

// Memory that a pass prefetches as it goes, a line for each of its results.
struct Upcoming {
  const void* array;
  int64_t position, step;
};

template <class Reduction>
__attribute__((noinline)) void slide(const Reduction reduction, const SlidingPass& given,
                                     const Totals<Reduction> from, const Totals<Reduction> to,
                                     const Upcoming& upcoming) {
  using V = Vec<typename Reduction::Number>;
  using Total = typename Reduction::template Total<V>;
  constexpr int N = kWidth<V>;
  constexpr int kAtOnce = Totals<Reduction>::kHasSeconds && N < 16 ? 2 : 4;
  const auto [lines, cells, windows, inner, kernel, stride, first_start, offset_step] = given;
  const int64_t sharing = ceil_div(kernel, stride);  // how many windows hold one cell
  const int64_t pitch = inner * N;
  const auto shift = [&](Total total, int64_t taps) TORCH_OPS_LAMBDA_INLINE {
    return reduction.shifted(total, static_cast<LaneOf<IntsFor<V>>>(taps * given.offset_step));
  };
  auto [array, ahead, step] = upcoming;

  for (int64_t line = 0, i = 0; line < lines;) {
    // kAtOnce sequences of cells slide together, to share branches and hide each other's latency.
    // If too few are left, the last is repeated.
    int64_t reads[kAtOnce], writes[kAtOnce];
    TORCH_OPS_UNROLL for (int v = 0; v < kAtOnce; ++v) {
      reads[v] = line < lines ? line * cells * pitch + i * N : reads[v - (v > 0)];
      writes[v] = line < lines ? line * windows * pitch + i * N : writes[v - (v > 0)];
      if (++i < inner) continue;
      i = 0;
      ++line;
    }
    for (int64_t first = 0; first < windows; first += sharing) {
      const int64_t start = first_start + first * stride, count = least(sharing, windows - first);
      Total totals[kAtOnce];
      TORCH_OPS_UNROLL for (Total& total : totals) total = reduction.template identity<V>();
      int64_t j = count - 1;  // the window whose part is next to be complete
      for (int64_t tap = least(kernel, cells - start) - 1; tap >= 0; --tap) {
        if (start + tap >= 0) {
          TORCH_OPS_UNROLL for (int v = 0; v < kAtOnce; ++v) {
            totals[v] =
                reduction.merge(shift(from.get(reads[v] + (start + tap) * pitch), tap), totals[v]);
          }
        }
        if (tap > j * stride) continue;
        TORCH_OPS_UNROLL for (int v = 0; v < kAtOnce; ++v) {
          prefetch<2>(array, ahead);
          ahead += step;
          to.set(writes[v] + (first + j) * pitch, shift(totals[v], -tap));
        }
        --j;
      }
      if (start + kernel >= cells) continue;

      TORCH_OPS_UNROLL for (Total& total : totals) total = reduction.template identity<V>();
      j = 1;
      for (int64_t tap = kernel; j < count; ++tap) {
        if (start + tap < cells) {
          TORCH_OPS_UNROLL for (int v = 0; v < kAtOnce; ++v) {
            totals[v] =
                reduction.merge(totals[v], shift(from.get(reads[v] + (start + tap) * pitch), tap));
          }
        }
        if (tap + 1 < kernel + j * stride) continue;
        Total windows_of[kAtOnce];
        TORCH_OPS_UNROLL for (int v = 0; v < kAtOnce; ++v) {
          windows_of[v] = reduction.merge(to.get(writes[v] + (first + j) * pitch),
                                          shift(totals[v], -j * stride));
        }
        TORCH_OPS_UNROLL for (int v = 0; v < kAtOnce; ++v) {
          to.set(writes[v] + (first + j) * pitch, windows_of[v]);
        }
        ++j;
      }
    }
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
