#pragma once

#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Prefetches an array front to back, a little at each step of the work. Memory then sees one
// steady, sequential stream, however the kernel jumps about or pauses to compute.
// Loops take a copy, so that it lives in registers.
class Lookahead {
 public:
  Lookahead() = default;

  // Covers `bytes` from `start` in `steps` steps, or as much as a cache line per step allows.
  TORCH_OPS_INLINE Lookahead(const void* array, int64_t start, int64_t bytes, int64_t steps)
      : array_(array), position_(start), step_(least(ceil_div(bytes, steps), kCacheLine)) {}

  TORCH_OPS_INLINE void step() {
    prefetch(array_, position_);
    position_ += step_;
  }

  TORCH_OPS_INLINE void move_to(int64_t start) { position_ = start; }

  // One that starts beyond its array stays at the array's first line.
  TORCH_OPS_INLINE Lookahead within(int64_t array_bytes) const {
    return position_ < array_bytes ? *this : Lookahead(array_, 0, 0, 1);
  }

 private:
  const void* array_ = nullptr;
  int64_t position_ = 0;
  int64_t step_ = 0;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
