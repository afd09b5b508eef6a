// The loops that walk the depth form and the space form of an array together. They are the same for
// every element type and instruction set.
#pragma once

#include "core/block_geometry.h"

namespace torch_ops::cpu {

// One axis of the job, with its steps in elements on both sides.
struct Loop {
  int64_t count, depth_step, space_step;
};

class Rearrangement {
 public:
  Rearrangement(const BlockGeometry& geometry, int64_t element_bytes, bool to_space,
                const void* from, void* to);

  TORCH_OPS_INLINE const Loop& row() const { return pixel[2]; }
  TORCH_OPS_INLINE int64_t from_step(const Loop& loop) const {
    return to_space ? loop.depth_step : loop.space_step;
  }
  TORCH_OPS_INLINE int64_t to_step(const Loop& loop) const {
    return to_space ? loop.space_step : loop.depth_step;
  }

  // Longer rows are cut up, so that even one is shared between threads.
  int64_t shortest_piece() const;

  // Where a row-major cell of a block is in the space form, relative to the block's first.
  int64_t space_address(int64_t cell) const;

  // The rows of the space form in its memory order, or those of a channels-last depth form.
  enum class Rows : uint8_t { of_space, of_depth };

  // Calls body(from, to, depth pixels) on every piece of every row, in parallel.
  template <class Word, class Body>
  TORCH_OPS_INLINE void for_each(Rows rows, const Body& body) const {
    walk(rows, &body, [](const void* erased, const char* source, char* target, int64_t pixels) {
      const Body own = *static_cast<const Body*>(erased);  // which the stores cannot alias
      own(reinterpret_cast<const Word*>(source), reinterpret_cast<Word*>(target), pixels);
    });
  }

  const BlockGeometry& geometry;
  int64_t element_bytes;
  bool to_space;
  const char* from;
  char* to;
  Loop batch, channel, pixel[kBlockAxes], block[kBlockAxes];

 private:
  using Call = void (*)(const void* body, const char* from, char* to, int64_t pixels);
  void walk(Rows rows, const void* body, Call call) const;
};

}  // namespace torch_ops::cpu
