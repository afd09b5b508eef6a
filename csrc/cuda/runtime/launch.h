#pragma once

#include <stdexcept>

#include "core/strategy.h"
#include "cuda/runtime/grid.h"
#include "cuda/runtime/stream.h"

#ifdef __CUDACC__
#include "cuda/runtime/gpu.cuh"
#endif

namespace torch_ops::cuda {

// Runs the body on each item in [0, items).
template <class Body>
void launch(int64_t items, const Body& body) {
  if (blocks_for<Body>(items) > INT32_MAX) {
    throw std::length_error("torch_ops: the tensor is too large for a CUDA grid");
  }
  if (items > 0) run_grid(items, body);
}

inline bool is_narrow(int64_t largest_index) {
  return largest_index <= largest_narrow_index();
}

// Calls visit(Index{}).
template <class Visit>
void with_index(bool narrow, const Visit& visit) {
  narrow ? visit(int32_t{}) : visit(int64_t{});
}

}  // namespace torch_ops::cuda
