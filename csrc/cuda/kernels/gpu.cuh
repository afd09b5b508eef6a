// The only device code that the host harness cannot run. tests/cuda/host.h is its counterpart.
#pragma once

#include "cuda/kernels/grid.h"
#include "cuda/kernels/runtime.h"

namespace torch_ops::cuda {

// As a grid constant, a body's arrays can be indexed without a copy in local memory. The second
// bound keeps ptxas from spilling registers to fit one more block on a multiprocessor.
template <class Body>
__global__ void __launch_bounds__(kBlockThreads, 1)
    kernel(const Grid grid, const __grid_constant__ Body body) {
  grid.run_thread(blockIdx.x, threadIdx.x, body);
}

template <class Body>
void run_grid(const Grid& grid, const Body& body) {
  kernel<<<static_cast<unsigned>(grid.blocks), kBlockThreads, 0, current_stream()>>>(grid, body);
  check_status(cudaGetLastError());
}

// Compares as unsigned, so that -1 stands for "none yet".
TORCH_OPS_INLINE void keep_least(int64_t* target, int64_t value) {
#ifdef __CUDA_ARCH__
  atomicMin(reinterpret_cast<unsigned long long*>(target), static_cast<unsigned long long>(value));
#endif
}

}  // namespace torch_ops::cuda
