#pragma once

#include "cuda/kernels/grid.h"
#include "cuda/kernels/runtime.h"

#ifdef __CUDACC__
#include "cuda/kernels/gpu.cuh"
#else
#include "host.h"
#endif

namespace torch_ops::cuda {

// Runs body(item) for each item in [0, items).
template <class Body>
void launch(int64_t items, const Body& body) {
  if (items == 0) return;
  run_grid(Grid{items, least(ceil_div(items, kBlockThreads), limits().blocks)}, body);
}

// Calls visit(Index{}) with the narrowest type that counts up to `largest`.
template <class Visit>
void with_index(int64_t largest, const Visit& visit) {
  if (largest <= limits().narrow_index) return visit(int32_t{});
  visit(int64_t{});
}

}  // namespace torch_ops::cuda
