// Global pooling in channels-last. Each channel has a running total, and a pixel has at least a
// vector of them.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/global/pieces.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction, class Stored>
void pool_global_channels(const Reduction& reduction, const PoolGeometry& geometry,
                          const PoolArrays<Stored>& arrays) {
  announce(Strategy::global_channels);
  using V = Vec<typename Reduction::Number>;
  using Total = typename Reduction::template Total<V>;
  using Ints = IntsFor<V>;
  constexpr int N = kWidth<V>;
  constexpr int64_t kMaxVectors = 8192 / sizeof(V);  // their totals stay in L1
  const PlanePieces pieces(geometry);
  const PieceTotals totals(reduction, geometry, arrays);
  const int64_t channels = geometry.channels;
  const int64_t vectors = ceil_div(channels, N);
  // Stripes are narrower only if there are too few pieces to share out.
  const int64_t stripes =
      greatest(ceil_div(vectors, kMaxVectors), least(thread_count() / pieces.count, vectors / 4));
  const int64_t item_size = pieces.plane_pixels / pieces.per_plane * channels / stripes;

  parallel_for(pieces.count * stripes, item_size, [=, &totals](Range items) {
    Total running[kMaxVectors];
    Carry<Reduction, V> carries[kMaxVectors];
    for (int64_t item = items.begin; item < items.end; ++item) {
      const auto piece = pieces[item / stripes];
      const Range pixels = piece.pixels;
      const bool is_long = pixels.size() > kShortChain;
      const int64_t first = item % stripes * vectors / stripes;
      const int64_t count = (item % stripes + 1) * vectors / stripes - first;
      const auto channel_of = [&](int64_t v) TORCH_OPS_LAMBDA_INLINE {
        return least((first + v) * N, channels - N);
      };
      for (int64_t v = 0; v < count; ++v) {
        running[v] = reduction.template identity<V>();
        if (is_long) carries[v].start(reduction);
      }
      // A few pixels at a time, so that a total is not loaded and stored for each.
      const auto take_pixels = [&](int64_t pixel, int how_many) TORCH_OPS_LAMBDA_INLINE {
        const Stored* const cells =
            arrays.input + (piece.plane * pieces.plane_pixels + pixel) * channels;
        const auto take = [&](int64_t v, int64_t channel) TORCH_OPS_LAMBDA_INLINE {
          Total total = running[v];
          TORCH_OPS_UNROLL for (int i = 0; i < how_many; ++i) {
            const auto offset = splat<Ints>(static_cast<LaneOf<Ints>>(pixel + i));
            total = reduction.merge(
                total, reduction.lift(load_as<V>(cells + i * channels + channel), offset));
          }
          running[v] = total;
        };
        for (int64_t v = 0; v < count - 1; ++v) take(v, (first + v) * N);
        take(count - 1, channel_of(count - 1));
      };
      for (int64_t pixel = pixels.begin;;) {
        const int64_t end = least(pixel + kShortChain, pixels.end);
        for (; pixel + 4 <= end; pixel += 4) take_pixels(pixel, 4);
        for (; pixel < end; ++pixel) take_pixels(pixel, 1);
        if (pixel == pixels.end) break;
        for (int64_t v = 0; v < count; ++v) carries[v].take(reduction, running[v]);
      }
      for (int64_t v = 0; v < count; ++v) {
        if (is_long) carries[v].settle(reduction, running[v]);
        totals.template put<N>(item / stripes, channel_of(v), running[v]);
      }
    }
  });
  totals.combine();
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
