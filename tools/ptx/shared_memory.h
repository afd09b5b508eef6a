// A block's shared memory, and a shadow of who has touched it since the last barrier. Two threads
// race if they touch one place with no barrier between, unless both read it or both are atomic.
// That finds a race whichever order the warps ran in.
#pragma once

#include "access.h"

namespace ptx {

class SharedMemory {
 public:
  // Beyond any static memory, so that an overrun of that is caught.
  static constexpr uint32_t kDynamicStart = 1 << 16;

  // No store is narrower than `grain`, so that many bytes can share a shadow.
  SharedMemory(int static_bytes, int dynamic_bytes, int grain);

  void begin_block();
  void synchronize_block() { block_barrier_ = ++now_; }
  void synchronize_warp(int warp) { warp_barriers_[warp] = ++now_; }

  Pointers reach(int warp, const Access& access);

 private:
  // The threads that did one thing to one place, since they were last known to be in step.
  struct Visitors {
    static constexpr int8_t kSeveral = -1;

    uint32_t time = 0;
    int8_t warp = 0, lane = 0;
  };

  struct Shadow {
    Visitors readers, writers, atomics;
    uint32_t written = 0;  // when
  };

  bool are_concurrent(const Visitors& visitors, int warp, int lane) const;
  void join(Visitors& visitors, int warp, int lane) const;
  void check(Shadow& shadow, Use use, int warp, int lane, uint64_t address) const;

  uint32_t static_bytes_, dynamic_bytes_;
  int grain_bits_;
  uint32_t dynamic_offset_;  // in data_
  std::vector<Lanes> data_;
  std::vector<Shadow> shadows_;
  uint32_t now_ = 0, block_start_ = 0, block_barrier_ = 0;
  std::array<uint32_t, kLanes> warp_barriers_{};
};

}  // namespace ptx
