#pragma once

#include "core/pool_geometry.h"
#include "cpu/pool/costs.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

static_assert(kDirectListTaps <= kShortChain, "a long chain is carried between lists");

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
