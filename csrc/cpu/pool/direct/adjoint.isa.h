// The direct strategy, for the adjoints.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/direct/pixels.isa.h"
#include "cpu/pool/direct/taps.isa.h"
#include "cpu/simd/masked.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Each input pixel sums over the windows that read it, so it is written once and needs no zeroing.
// A visit has its axis's factor of the divisor if all those windows agree on it, or else 0.
template <bool kSelects, class Stored>
class DirectAdjoint {
  using Number = Compute<Stored>;
  using V = Vec<Number>;
  static constexpr int N = kWidth<V>;

 public:
  DirectAdjoint(const PoolGeometry& geometry, const AdjointArrays<Stored>& arrays)
      : geometry_(geometry),
        arrays_(arrays),
        pitches_(geometry, &PoolAxis::output),
        readers_{AxisReaders(geometry.axes[0]), AxisReaders(geometry.axes[1]),
                 AxisReaders(geometry.axes[2])} {
    for (int a = 0; a < kPoolAxes; ++a) {
      const PoolAxis& axis = geometry.axes[a];
      box_.at_steps[a] = least(readers_[a].window_step, axis.output) * pitches_.axis[a];
      box_.offset_steps[a] = -least(readers_[a].tap_step, axis.kernel) * geometry.offset_step(a);
      box_.fresh[a] = 1;
    }
  }

  void operator()(const PixelRun& run) {
    const int64_t pitch = geometry_.channels;
    const Range channels = run.channels;
    const Visit<Number> d = find(0, run.d);
    const Visit<Number> h = find(1, run.h);
    const Visit<Number>* w = columns_.of(run.columns, [&](int64_t i) { return find(2, i); });
    const Visit<Number>* const end = w + run.columns.size();
    const int64_t row = run.plane * pitches_.plane + d.at + h.at;
    const bool is_row_unread = d.count == 0 || h.count == 0;
    const bool is_adaptive = geometry_.is_adaptive;
    const AdjointArrays<Stored> arrays = arrays_;

    BoxTaps::Box taps;
    for (Stored* result = arrays.grad_input + run.at; w != end; ++w, result += pitch) {
      if (is_row_unread || w->count == 0) [[unlikely]] {
        for (int64_t channel = channels.begin; channel < channels.end; channel += N)
          store_as(result + least(channel, channels.end - N), V{});
        continue;
      }
      if (w->count != taps.width) taps = box_.sized(d.count, h.count, w->count);
      const Number shared_divisor = d.divisor * h.divisor * w->divisor;
      const int64_t first_offset = d.offset + h.offset + w->offset;
      for_each_channel_block<N>(channels, [&](int64_t channel, auto block) TORCH_OPS_LAMBDA_INLINE {
        constexpr int kVectors = decltype(block)::kVectors;
        constexpr int kBytes = kVectors * N * sizeof(Stored);
        const int64_t corner = row + w->at + channel;
        V totals[kVectors] = {};
        // Calls add(tap, its address, its gradients) for each.
        const auto sum = [&](const auto& add) TORCH_OPS_LAMBDA_INLINE {
          for (const BoxTaps::Tap& tap : taps) {
            const int64_t at = corner + tap.at;
            if (tap.is_fresh) {
              prefetch_span<kBytes>(arrays.grad + at, kStreamAhead);
              if constexpr (kSelects) prefetch(arrays.offsets + at, kStreamAhead / 2);
            }
            V grads[kVectors];
            TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
              grads[v] = load_as<V>(arrays.grad + at + block[v]);
            }
            add(tap, at, grads);
          }
        };
        if constexpr (kSelects) {
          sum([&](const BoxTaps::Tap& tap, int64_t at, const auto& grads) TORCH_OPS_LAMBDA_INLINE {
            // Where adaptive windows meet, the cell is the later one's first.
            const int64_t offset = is_adaptive ? (tap.steps[0] == 0 ? d.offset : 0) +
                                                     (tap.steps[1] == 0 ? h.offset : 0) +
                                                     (tap.steps[2] == 0 ? w->offset : 0)
                                               : first_offset + tap.offset;
            TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
              totals[v] = add_if_equal(totals[v], grads[v],
                                       load_as<IntsFor<V>>(arrays.offsets + at + block[v]),
                                       static_cast<IntFor<Number>>(offset));
            }
          });
        } else if (shared_divisor != 0) {
          sum([&](const BoxTaps::Tap&, int64_t, const auto& grads) TORCH_OPS_LAMBDA_INLINE {
            TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] += grads[v];
          });
          TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] /= shared_divisor;
        } else {
          sum([&](const BoxTaps::Tap& tap, int64_t, const auto& grads) TORCH_OPS_LAMBDA_INLINE {
            const Number weight = 1 / (divisor(0, d, tap.steps[0]) * divisor(1, h, tap.steps[1]) *
                                       divisor(2, *w, tap.steps[2]));
            TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] += grads[v] * weight;
          });
        }
        prefetch_span<kBytes>(result + channel, kStreamAhead);
        TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
          store_as(result + channel + block[v], totals[v]);
        }
      });
    }
  }

 private:
  TORCH_OPS_INLINE Number divisor(int a, const Visit<Number>& visit, int64_t step) const {
    if (visit.divisor != 0) return visit.divisor;
    return step < 2 ? visit.first_divisors[step] : find_divisor(a, visit, step);
  }

  Number find_divisor(int a, const Visit<Number>& visit, int64_t step) const {
    return static_cast<Number>(
        geometry_.divisor_factor(a, visit.window + step * readers_[a].window_step));
  }

  AxisReaders::Readers readers_of(int a, int64_t position) const {
    if (!geometry_.is_adaptive) return readers_[a].of(position);
    const Range windows = geometry_.windows_over(a, {position, position + 1});
    return {windows.begin, position - geometry_.start(a, windows.begin), windows.size()};
  }

  Visit<Number> find(int a, int64_t position) const {
    const auto [window, tap, count] = readers_of(a, position);
    Visit<Number> visit{count, window * pitches_.axis[a], tap * geometry_.offset_step(a), window,
                        0};
    if constexpr (!kSelects) {
      for (int64_t step = 0; step < least(count, 2); ++step)
        visit.first_divisors[step] = find_divisor(a, visit, step);
      const Number first = visit.first_divisors[0];
      int64_t agreeing = 1;
      while (agreeing < count && divisor(a, visit, agreeing) == first) ++agreeing;
      if (agreeing >= count) visit.divisor = first;
    }
    return visit;
  }

  const PoolGeometry& geometry_;
  AdjointArrays<Stored> arrays_;
  Pitches pitches_;
  AxisReaders readers_[kPoolAxes];
  BoxTaps box_;
  CachedVisits<Number> columns_;
};

template <bool kSelects, class Stored>
void adjoint_direct(const PoolGeometry& geometry, const AdjointArrays<Stored>& arrays) {
  announce(Strategy::direct);
  PixelRuns(geometry, &PoolAxis::input).for_each(2, [&] {
    return DirectAdjoint<kSelects, Stored>(geometry, arrays);
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
