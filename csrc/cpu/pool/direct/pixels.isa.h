// How the direct strategy walks its result.
#pragma once

#include "core/pool_geometry.h"
#include "cpu/pool/visits.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

inline constexpr int kDirectVectors = 4;

// Neighbouring pixels of one row of the result, and the channels to compute in each.
struct PixelRun {
  int64_t plane, d, h;
  Range columns;
  Range channels;
  int64_t at;  // of the first pixel's channel 0
};

// Walks one thread's share of the result. It is the same for every element type.
class PixelRuns {
 public:
  PixelRuns(const PoolGeometry& geometry, SideSize size)
      : depth_(geometry.axes[0].*size),
        height_(geometry.axes[1].*size),
        width_(geometry.axes[2].*size),
        channels_(geometry.channels),
        pixels_(geometry.planes * depth_ * height_ * width_),
        stripes_(pixels_ < 4 * thread_count() ? greatest(channels_ / kStripeChannels, 1) : 1) {}

  // Covers the result with runs. Each thread hands them to a body that `make_body()` gave it.
  template <class MakeBody>
  TORCH_OPS_INLINE void for_each(int64_t work_per_element, const MakeBody& make_body) const {
    parallel_for(pixels_ * stripes_, work_per_element * (channels_ / stripes_), [&](Range items) {
      auto body = make_body();
      walk(items, &body,
           [](void* erased, const PixelRun& run) { (*static_cast<decltype(body)*>(erased))(run); });
    });
  }

 private:
  static constexpr int64_t kStripeChannels = 256;

  __attribute__((noinline)) void walk(Range items, void* body,
                                      void (*call)(void*, const PixelRun&)) const {
    for (int64_t stripe = items.begin / pixels_; stripe * pixels_ < items.end; ++stripe) {
      const Range own = items.shifted(-stripe * pixels_).clipped(pixels_);
      const int64_t row = own.begin / width_;
      PixelRun run{row / height_ / depth_,
                   row / height_ % depth_,
                   row % height_,
                   {0, own.begin % width_},
                   {stripe * kStripeChannels,
                    stripe + 1 == stripes_ ? channels_ : (stripe + 1) * kStripeChannels}};
      for (int64_t pixel = own.begin; pixel < own.end; pixel += run.columns.size()) {
        const int64_t first = run.columns.end;
        run.columns = {first, least(first + least(own.end - pixel, kCachedVisits), width_)};
        run.at = pixel * channels_;
        call(body, run);
        if (run.columns.end < width_) continue;
        run.columns = {-run.columns.size(), 0};
        if (++run.h < height_) continue;
        run.h = 0;
        if (++run.d < depth_) continue;
        run.d = 0;
        ++run.plane;
      }
    }
  }

  int64_t depth_, height_, width_, channels_, pixels_;
  int64_t stripes_;  // channels are split only if there are too few pixels to share out
};

// Where the vectors of a block of channels start, from its first. The last may overlap.
template <int kCount, int N>
struct ChannelBlock {
  static constexpr int kVectors = kCount;
  int64_t last = (kCount - 1) * N;

  TORCH_OPS_INLINE int64_t operator[](int v) const { return v + 1 < kCount ? v * N : last; }
};

// Calls body(channel, block) on blocks that cover `channels`, which are at least N.
template <int N, class Body>
TORCH_OPS_INLINE void for_each_channel_block(Range channels, const Body& body) {
  int64_t channel = channels.begin;
  for (; channel + kDirectVectors * N <= channels.end; channel += kDirectVectors * N)
    body(channel, ChannelBlock<kDirectVectors, N>());
  for (; channel + N < channels.end; channel += 2 * N)
    body(channel, ChannelBlock<2, N>{least(channels.end - channel - N, N)});
  if (channel < channels.end) body(channels.end - N, ChannelBlock<1, N>());
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
