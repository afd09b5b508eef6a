// Runs a grid on the host: the counterpart of csrc/cuda/kernels/gpu.cuh.
#pragma once

#include <typeinfo>

#include "cuda/kernels/grid.h"

namespace torch_ops::cuda {

int64_t& register_variant(const std::type_info& body);

// Initialised when the library loads, so a variant that is compiled but never launched is known.
template <class Body>
inline int64_t& launch_count = register_variant(typeid(Body));

// Throws for a grid that a GPU would refuse.
void check_grid(const Grid& grid);

template <class Body>
void run_grid(const Grid& grid, const Body& body) {
  static_assert(sizeof(Grid) + sizeof(Body) <= 4096, "too large for a kernel's parameters");
  check_grid(grid);
  ++launch_count<Body>;
  // Backwards, so that a thread that writes past its share spoils finished work.
  for (int64_t block = grid.blocks - 1; block >= 0; --block) {
    for (int thread = kBlockThreads - 1; thread >= 0; --thread)
      grid.run_thread(block, thread, body);
  }
}

inline void keep_least(int64_t* target, int64_t value) {
  if (static_cast<uint64_t>(value) < static_cast<uint64_t>(*target)) *target = value;
}

}  // namespace torch_ops::cuda
