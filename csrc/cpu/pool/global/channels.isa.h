// Global pooling in channels-last. Each channel has a running total, and a pixel has at least a
// vector of them.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/global/pieces.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// The cells of a window from one offset on, as far as they are neighbours in memory.
inline Range run_of_cells(const PoolGeometry& geometry, int64_t window, int64_t offset) {
  const int64_t pixels = geometry.input_pixels(), width = geometry.axes[2].kernel;
  if (geometry.output_pixels() == 1) return {window * pixels + offset, (window + 1) * pixels};
  const int64_t left = width - offset % width;
  int64_t first = 0, pitch = 1;
  for (int a = kPoolAxes - 1; a >= 0; --a) {
    const PoolAxis& axis = geometry.axes[a];
    first += (window % axis.output * axis.kernel + offset % axis.kernel) * pitch;
    window /= axis.output;
    offset /= axis.kernel;
    pitch *= axis.input;
  }
  return Range{first, first + left}.shifted(window * pixels);
}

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

  parallel_for(pieces.count * stripes, item_size, [=, &geometry, &totals](Range items) {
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
      const auto take_pixels = [&](const Stored* cells, int64_t pixel,
                                   int how_many) TORCH_OPS_LAMBDA_INLINE {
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
      for (int64_t pixel = pixels.begin, chain_end = pixel + kShortChain; pixel < pixels.end;) {
        if (pixel == chain_end) {
          for (int64_t v = 0; v < count; ++v) carries[v].take(reduction, running[v]);
          chain_end += kShortChain;
        }
        const Range run = run_of_cells(geometry, piece.plane, pixel);
        const int64_t end = least(pixel + run.size(), least(chain_end, pixels.end));
        const Stored* cells = arrays.input + run.begin * channels;
        for (; pixel + 4 <= end; pixel += 4, cells += 4 * channels) take_pixels(cells, pixel, 4);
        for (; pixel < end; ++pixel, cells += channels) take_pixels(cells, pixel, 1);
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
