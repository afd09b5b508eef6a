// Runs a body on the GPU.
#pragma once

#include "cuda/runtime/grid.h"
#include "cuda/runtime/stream.h"

namespace torch_ops::cuda {

struct InPhase {
  template <class Step>
  TORCH_OPS_INLINE void operator()(const Step& step) const {
#ifdef __CUDA_ARCH__
    step(static_cast<int>(threadIdx.x));
    __syncthreads();
#endif
  }
};

// As a grid constant, a body's arrays can be indexed without a copy in local memory.
template <class Body>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks<Body>())
    kernel(const int64_t items, const __grid_constant__ Body body) {
  if constexpr (Cooperates<Body>) {
    __shared__ typename Body::Shared shared;
    body(blockIdx.x, shared, InPhase{});
  } else {
    const int64_t item = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
    if (item < items) body(item);
  }
}

template <class Body>
void run_grid(int64_t items, const Body& body) {
  const auto blocks = static_cast<unsigned>(blocks_for<Body>(items));
  kernel<<<blocks, kBlockThreads, 0, current_stream()>>>(items, body);
  check_status(cudaGetLastError());
}

}  // namespace torch_ops::cuda
