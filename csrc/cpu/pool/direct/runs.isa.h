// How the direct strategy walks its result, and the box of pixels that each result pixel visits.
#pragma once

#include "core/pool_geometry.h"
#include "cpu/pool/strategy.h"
#include "cpu/pool/visits.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

inline constexpr int kDirectVectors = 4;

// Neighbouring pixels of one row of the result, and the lanes to compute in each.
struct PixelRun {
  int64_t plane, d, h;
  Range columns;
  Range lanes;
  int64_t at;  // of the first pixel's lane 0
};

// Covers the result with runs. Each thread calls `make_body()` once, for the function to call on
// them.
template <class MakeBody>
TORCH_OPS_INLINE void for_each_run(const PoolGeometry& geometry, SideSize size,
                                   int64_t work_per_element, const MakeBody& make_body) {
  const int64_t depth = geometry.axes[0].*size;
  const int64_t height = geometry.axes[1].*size;
  const int64_t width = geometry.axes[2].*size;
  const int64_t pixels = geometry.planes * depth * height * width;
  // Lanes are split only if there are too few pixels to share out.
  constexpr int64_t kSliceLanes = 256;
  const int64_t slices =
      pixels < 4 * thread_count() ? greatest(geometry.lanes / kSliceLanes, 1) : 1;

  parallel_for(pixels * slices, work_per_element * (geometry.lanes / slices), [&](Range items) {
    auto body = make_body();
    for (int64_t slice = items.begin / pixels; slice * pixels < items.end; ++slice) {
      const Range own =
          Range{items.begin - slice * pixels, items.end - slice * pixels}.clipped(pixels);
      const int64_t row = own.begin / width;
      PixelRun run{
          row / height / depth,
          row / height % depth,
          row % height,
          {0, own.begin % width},
          {slice * kSliceLanes, slice + 1 == slices ? geometry.lanes : (slice + 1) * kSliceLanes}};
      for (int64_t pixel = own.begin; pixel < own.end; pixel += run.columns.size()) {
        const int64_t first = run.columns.end;
        run.columns = {first, least(first + least(own.end - pixel, kCachedVisits), width)};
        run.at = pixel * geometry.lanes;
        body(run);
        if (run.columns.end < width) continue;
        run.columns = {-run.columns.size(), 0};
        if (++run.h < height) continue;
        run.h = 0;
        if (++run.d < depth) continue;
        run.d = 0;
        ++run.plane;
      }
    }
  });
}

// Calls body(lane, vectors) on blocks that cover `lanes`, which are at least N. The last may
// overlap.
template <int N, class Body>
TORCH_OPS_INLINE void for_each_lane_block(Range lanes, const Body& body) {
  int64_t lane = lanes.begin;
  if constexpr (N > 1) {
    for (; lane + kDirectVectors * N <= lanes.end; lane += kDirectVectors * N) {
      body(lane, std::integral_constant<int, kDirectVectors>());
    }
    if (lane + 2 * N <= lanes.end) {
      body(lane, std::integral_constant<int, 2>());
      lane += 2 * N;
    }
  }
  for (; lane < lanes.end; lane += N)
    body(least(lane, lanes.end - N), std::integral_constant<int, 1>());
}

// A box's pixels as one flat list, which is much quicker to loop over than three short axes.
// The list depends only on the box's size. Few sizes occur, so it is seldom rebuilt.
class BoxTaps {
 public:
  struct Tap {
    int64_t at;  // both relative to the box's first pixel
    int32_t offset;
    int32_t steps[kPoolAxes];
    bool is_fresh;  // no earlier pixel of the result has visited it
  };

  struct List {
    int64_t counts[kPoolAxes] = {-1, -1, -1};
    int64_t total = 0;
    Tap taps[kDirectListTaps];  // a larger box is listed a part at a time
  };

  // A list, with what the loops need of it in registers.
  struct Box {
    List* list = nullptr;
    int64_t width = -1;
    int64_t total = 0;
  };

  // What a step along each axis adds.
  int64_t at_steps[kPoolAxes];
  int64_t offset_steps[kPoolAxes];
  int64_t fresh[kPoolAxes];  // how many of the box's last steps are new on each axis

  TORCH_OPS_INLINE Box sized(int64_t depth, int64_t height, int64_t width) {
    List& list = lists_[(width + 3 * height + 9 * depth) % kLists];
    if (list.counts[0] != depth || list.counts[1] != height || list.counts[2] != width)
        [[unlikely]] {
      list.counts[0] = depth;
      list.counts[1] = height;
      list.counts[2] = width;
      list.total = depth * height * width;
      fill(list, 0);
    }
    return {&list, width, list.total};
  }

  // Calls body(tap) in row-major order, and between_parts() after each whole list but the last.
  template <class Body, class BetweenParts>
  TORCH_OPS_INLINE void for_each(Box box, const Body& body,
                                 const BetweenParts& between_parts) const {
    for (int64_t left = box.total;; left -= kDirectListTaps) {
      const Tap* const end = box.list->taps + least(left, kDirectListTaps);
      for (const Tap* tap = box.list->taps; tap != end; ++tap) body(*tap);
      if (box.total <= kDirectListTaps) [[likely]]
        return;
      const bool is_done = left <= kDirectListTaps;
      fill(*box.list, is_done ? 0 : box.total - left + kDirectListTaps);
      if (is_done) return;
      between_parts();
    }
  }

 private:
  static constexpr uint64_t kLists = 16;

  __attribute__((noinline)) void fill(List& list, int64_t first) const {
    const int64_t size = least(list.total - first, kDirectListTaps);
    if (size == 0) return;
    const auto [depth, height, width] = list.counts;
    auto d = static_cast<int32_t>(first / width / height);
    auto h = static_cast<int32_t>(first / width % height);
    auto w = static_cast<int32_t>(first % width);
    for (int64_t i = 0; i < size; ++i) {
      list.taps[i] = {
          d * at_steps[0] + h * at_steps[1] + w * at_steps[2],
          static_cast<int32_t>(d * offset_steps[0] + h * offset_steps[1] + w * offset_steps[2]),
          {d, h, w},
          d + fresh[0] >= depth && h + fresh[1] >= height && w + fresh[2] >= width};
      if (++w < width) continue;
      w = 0;
      if (++h < height) continue;
      h = 0;
      ++d;
    }
  }

  List lists_[kLists];
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
