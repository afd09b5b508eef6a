// The channels strategy, for channels that fill a vector. Each has a running total in L1, so the
// input streams by however many there are.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/windows/pieces.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction, class Stored>
void pool_channels(const Reduction& reduction, const PoolGeometry& geometry,
                   const PoolArrays<Stored>& arrays) {
  announce(Strategy::channels);
  using V = Vec<typename Reduction::Number>;
  using Total = typename Reduction::template Total<V>;
  using Ints = IntsFor<V>;
  constexpr int N = kWidth<V>;
  constexpr int64_t kMaxVectors = 8192 / sizeof(V);
  const WindowPieces pieces(reduction, geometry, arrays, /*has_streaks=*/false);
  const int64_t channels = geometry.channels, pitch = Packing(geometry, N).pitch;
  const int64_t vectors = ceil_div(channels, N);
  // Stripes are narrower only if there are too few pieces to share out.
  const int64_t stripes =
      greatest(ceil_div(vectors, kMaxVectors), least(thread_count() / pieces.count, vectors / 4));
  const Stored* const input = arrays.input;

  const auto run_stripe = [=, &pieces](int64_t stripe, Range numbers) {
    Total running[kMaxVectors];
    Carry<Reduction, V> carries[kMaxVectors];
    const int64_t first = stripe * vectors / stripes * N;
    const int64_t count = (stripe + 1) * vectors / stripes - first / N;
    const int64_t last = least(first + (count - 1) * N, channels - N);
    // Calls body(vector, its first channel).
    const auto for_each_vector = [&](const auto& body) TORCH_OPS_LAMBDA_INLINE {
      for (int64_t v = 0; v < count; ++v) body(v, least(first + v * N, last));
    };
    const auto ints = [](int64_t value) TORCH_OPS_LAMBDA_INLINE {
      return splat<Ints>(static_cast<LaneOf<Ints>>(value));
    };
    pieces.for_each(numbers, [&](const auto& piece,
                                 const auto& for_each_run) TORCH_OPS_LAMBDA_INLINE {
      const bool is_long = Reduction::kDrifts && piece.cells.size() > kShortChain;
      for (int64_t v = 0; v < count; ++v) {
        running[v] = reduction.template identity<V>(ints(piece.offset));
        if (is_long) carries[v].start(reduction);
      }
      int64_t chain = 0;
      const auto take = [&](const auto& total_at) TORCH_OPS_LAMBDA_INLINE {
        for_each_vector([&](int64_t v, int64_t channel) TORCH_OPS_LAMBDA_INLINE {
          running[v] = reduction.merge(running[v], total_at(channel));
        });
        if (Reduction::kDrifts && ++chain > kShortChain) [[unlikely]] {
          for (int64_t v = 0; v < count; ++v) carries[v].take(reduction, running[v]);
          chain = 0;
        }
      };
      for_each_run([&](int64_t at, int64_t taps, int64_t offset) TORCH_OPS_LAMBDA_INLINE {
        const auto lift = [&](int64_t tap, int64_t channel) TORCH_OPS_LAMBDA_INLINE {
          return reduction.lift(load_as<V>(input + at + tap * pitch + channel), ints(offset + tap));
        };
        int64_t tap = 0;
        for (; tap + 4 <= taps; tap += 4) {
          take([&](int64_t channel) TORCH_OPS_LAMBDA_INLINE {
            return total_of_four(
                reduction, [&](int i) TORCH_OPS_LAMBDA_INLINE { return lift(tap + i, channel); });
          });
        }
        for (; tap < taps; ++tap)
          take([&](int64_t channel) TORCH_OPS_LAMBDA_INLINE { return lift(tap, channel); });
      });
      for_each_vector([&](int64_t v, int64_t channel) TORCH_OPS_LAMBDA_INLINE {
        if (is_long) carries[v].settle(reduction, running[v]);
        pieces.put(piece, 0, channel, running[v], N);
      });
    });
  };
  parallel_for(pieces.count * stripes, pieces.pixels * channels / stripes, [&](Range items) {
    for (int64_t stripe = items.begin / pieces.count; stripe * pieces.count < items.end; ++stripe)
      run_stripe(stripe, items.shifted(-stripe * pieces.count).clipped(pieces.count));
  });
  pieces.combine();
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
