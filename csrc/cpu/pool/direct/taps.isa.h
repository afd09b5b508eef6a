#pragma once

#include "core/pool_geometry.h"
#include "cpu/pool/strategy.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

static_assert(kDirectListTaps <= kShortChain, "a list is summed in float32");

// A box's pixels as one flat list, which is much quicker to loop over than three short axes.
// The list depends only on the box's size. Few sizes occur, so it is seldom rebuilt.
class BoxTaps {
 public:
  struct Tap {
    int64_t at;  // both relative to the box's first pixel
    int32_t offset;
    int32_t steps[kPoolAxes];
    bool is_fresh;  // no recent pixel of the result has visited it
  };

  struct List {
    int64_t counts[kPoolAxes] = {-1, -1, -1};
    int64_t total = 0;
    Tap taps[kDirectListTaps];
  };

  // A list, with what the loops need of it in registers.
  struct Box {
    List* list = nullptr;
    int64_t width = -1;
    int64_t total = 0;

    // In row-major order.
    TORCH_OPS_INLINE const Tap* begin() const { return list->taps; }
    TORCH_OPS_INLINE const Tap* end() const { return list->taps + total; }
  };

  // What a step along each axis adds.
  int64_t at_steps[kPoolAxes];
  int64_t offset_steps[kPoolAxes];
  // How many of the box's last steps are new on each axis. What an earlier depth read is no longer
  // in cache, so counts as new.
  int64_t fresh[kPoolAxes];

  TORCH_OPS_INLINE Box sized(int64_t depth, int64_t height, int64_t width) {
    List& list = lists_[(width + 3 * height + 9 * depth) % kLists];
    if (list.counts[0] != depth || list.counts[1] != height || list.counts[2] != width)
        [[unlikely]] {
      list.counts[0] = depth;
      list.counts[1] = height;
      list.counts[2] = width;
      list.total = depth * height * width;
      fill(list);
    }
    return {&list, width, list.total};
  }

 private:
  static constexpr uint64_t kLists = 16;

  __attribute__((noinline)) void fill(List& list) const {
    const auto [depth, height, width] = list.counts;
    Tap* next = list.taps;
    for (int32_t d = 0; d < depth; ++d) {
      for (int32_t h = 0; h < height; ++h) {
        for (int32_t w = 0; w < width; ++w) {
          *next++ = {
              d * at_steps[0] + h * at_steps[1] + w * at_steps[2],
              static_cast<int32_t>(d * offset_steps[0] + h * offset_steps[1] + w * offset_steps[2]),
              {d, h, w},
              h + fresh[1] >= height && w + fresh[2] >= width};
        }
      }
    }
  }

  List lists_[kLists];
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
