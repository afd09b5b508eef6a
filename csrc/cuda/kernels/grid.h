// A kernel is a *body*: a struct whose operator() does one numbered item of work. Items share no
// memory and never wait for each other, so a host loop can stand in for the GPU.
#pragma once

#include "core/common.h"

namespace torch_ops::cuda {

inline constexpr int kBlockThreads = 256;

// One-dimensional, so that no axis of a tensor meets a limit of the grid.
struct Grid {
  int64_t items;
  int64_t blocks;

  template <class Body>
  TORCH_OPS_INLINE void run_thread(int64_t block, int thread, const Body& body) const {
#pragma unroll 1
    for (int64_t item = block * kBlockThreads + thread; item < items;
         item += blocks * kBlockThreads) {
      body(item);
    }
  }
};

}  // namespace torch_ops::cuda
