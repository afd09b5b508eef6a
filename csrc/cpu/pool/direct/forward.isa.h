// The direct strategy: each pixel of the result visits the pixels that it depends on, in place,
// with channels in the lanes. It suits small windows in channels-last.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/bounds.h"
#include "cpu/pool/direct/pixels.isa.h"
#include "cpu/pool/direct/taps.isa.h"
#include "cpu/reduce/order.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction, class Stored>
class DirectPool {
  using Divisor = typename Reduction::Divisor;
  using V = Vec<typename Reduction::Number>;
  static constexpr int N = kWidth<V>;
  using Offset = LaneOf<IntsFor<V>>;

 public:
  DirectPool(const Reduction& reduction, const PoolGeometry& geometry,
             const PoolArrays<Stored>& arrays)
      : reduction_(reduction),
        geometry_(geometry),
        arrays_(arrays),
        pitches_(geometry, &PoolAxis::input) {
    constexpr int64_t kManyTaps = 24;
    int64_t window_step = pitches_.plane, fresh_taps = 1;
    for (int a = 0; a < kPoolAxes; ++a) {
      const PoolAxis& axis = geometry.axes[a];
      box_.at_steps[a] = tap_pitch(geometry, pitches_, a);
      box_.offset_steps[a] = geometry.offset_step(a);
      box_.fresh[a] = axis.output == 1 ? axis.kernel : axis.stride;
      fresh_taps *= least(box_.fresh[a], most_real_taps(axis));
      if (axis.output > 1) window_step = least(axis.stride, axis.input) * pitches_.axis[a];
    }
    if (fresh_taps >= kManyTaps) next_window_ = window_step;
  }

  void operator()(const PixelRun& run) {
    const Reduction reduction = reduction_;
    const PoolArrays<Stored> arrays = arrays_;
    const int64_t pitch = geometry_.channels, next_window = next_window_;
    const Range channels = run.channels;
    const Visit<Divisor> d = find(0, run.d);
    const Visit<Divisor> h = find(1, run.h);
    const Visit<Divisor>* w = columns_.of(run.columns, [&](int64_t o) { return find(2, o); });
    const Visit<Divisor>* const end = w + run.columns.size();
    const Stored* const row = arrays.input + run.plane * pitches_.plane + d.at + h.at;

    BoxTaps::Box taps;
    for (int64_t out = run.at; w != end; ++w, out += pitch) {
      if (w->count != taps.width) taps = box_.sized(d.count, h.count, w->count);
      const auto divisor = splat<Vec<Divisor, N>>(d.divisor * h.divisor * w->divisor);
      const Stored* const pixel = row + w->at;
      const auto first_real = static_cast<Offset>(d.offset + h.offset + w->offset);
      for_each_channel_block<N>(channels, [&](int64_t channel, auto block) TORCH_OPS_LAMBDA_INLINE {
        constexpr int kVectors = decltype(block)::kVectors;
        constexpr int kBytes = kVectors * N * sizeof(Stored);
        const int64_t lead = next_window == 0 ? kStreamAhead
                             : channel + kVectors * N < channels.end
                                 ? kBytes
                                 : (next_window + channels.begin - channel) * sizeof(Stored);
        const Stored* const corner = pixel + channel;
        typename Reduction::template Total<V> totals[kVectors];
        TORCH_OPS_UNROLL for (auto& total : totals) total = reduction.template identity<V>();
        for (int64_t i = 0; i < taps.total; ++i) {
          const BoxTaps::Tap& tap = taps.begin()[in_merge_order<Reduction>(i, taps.total)];
          const Stored* from = corner + tap.at;
          // Memory prefers its order, whichever way the taps are merged.
          if (taps.begin()[i].is_fresh) prefetch_span<kBytes>(corner + taps.begin()[i].at, lead);
          const auto offset = splat<IntsFor<V>>(static_cast<Offset>(tap.offset));
          TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
            totals[v] = merge_next(reduction, totals[v],
                                   reduction.lift(load_as<V>(from + block[v]), offset));
          }
        }
        prefetch_span<kBytes>(arrays.output + out + channel, kStreamAhead);
        TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
          arrays.put(out + channel + block[v], reduction, reduction.shifted(totals[v], first_real),
                     divisor);
        }
      });
    }
  }

 private:
  Visit<Divisor> find(int a, int64_t o) const {
    return window_visit<Divisor, Reduction::kDivides>(geometry_, pitches_, a, o);
  }

  Reduction reduction_;
  const PoolGeometry& geometry_;
  PoolArrays<Stored> arrays_;
  Pitches pitches_;
  // A large window is not read in anything like memory order. So its taps prefetch the next block
  // of channels, or else the next window, which is this far on.
  int64_t next_window_ = 0;
  BoxTaps box_;
  CachedVisits<Divisor> columns_;
};

template <class Reduction, class Stored>
void pool_direct(const Reduction& reduction, const PoolGeometry& geometry,
                 const PoolArrays<Stored>& arrays) {
  announce(Strategy::direct);
  PixelRuns(geometry, &PoolAxis::output).for_each(geometry.window_cells(), [&] {
    return DirectPool<Reduction, Stored>(reduction, geometry, arrays);
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
