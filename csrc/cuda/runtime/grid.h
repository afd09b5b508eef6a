// A kernel is a *body*: a struct whose operator() does one numbered item of work.
//
// An item is a thread's, unless the body declares a type Shared. Then it is a block's, which gets a
// Shared in shared memory and works in *phases*: in_phase(step) has every thread call step(thread),
// and waits for them all. Threads meet nowhere else, so a host loop can stand in for the GPU.
//
// Two threads may store to one address only if they store the same bits. For a sum, that means the
// same terms in the same order.
#pragma once

#include "core/common.h"

namespace torch_ops::cuda {

inline constexpr int kBlockThreads = 256;

// About as many as the largest GPUs hold at once. It is not read from the device, because it sets
// the order of some sums.
inline constexpr int64_t kResidentThreads = 1 << 18;

template <class Body>
concept Cooperates = requires { typename Body::Shared; };

// How many blocks must fit on a multiprocessor, which leaves a thread 256 / that many registers.
// Told nothing, ptxas saves registers by waiting for each load before it issues the next.
template <class Body>
constexpr int resident_blocks() {
  if constexpr (requires { Body::kResidentBlocks; }) return Body::kResidentBlocks;
  return 4;
}

// One-dimensional, so that no axis of a tensor meets a limit of the grid.
template <class Body>
constexpr int64_t blocks_for(int64_t items) {
  return Cooperates<Body> ? items : ceil_div(items, kBlockThreads);
}

// gpu.cuh defines this for nvcc. Whoever builds the kernels with another compiler supplies it.
template <class Body>
void run_grid(int64_t items, const Body& body);

}  // namespace torch_ops::cuda
