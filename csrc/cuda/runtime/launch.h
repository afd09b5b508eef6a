// A kernel is a *body*: a struct whose operator() does one numbered item of work, which is a
// thread's under launch() and a block's under launch_blocks(). It may declare kThreads, for a
// block, and kResidentBlocks.
//
// Two threads may store to one address only if they store the same bits. For a sum, that means the
// same terms in the same order.
#pragma once

#include <stdexcept>

#include "core/strategy.h"
#include "cuda/runtime/limits.h"
#include "cuda/runtime/stream.h"
#include "cuda/simd/intrinsics.h"

namespace torch_ops::cuda {

template <class Body>
constexpr int block_threads() {
  if constexpr (requires { Body::kThreads; }) return Body::kThreads;
  return kBlockThreads;
}

// How many blocks must fit on a multiprocessor, which sets a thread's share of the registers. Told
// nothing, ptxas saves registers by waiting for each load before it issues the next.
template <class Body>
constexpr int resident_blocks() {
  if constexpr (requires { Body::kResidentBlocks; }) return Body::kResidentBlocks;
  return 1024 / block_threads<Body>();
}

// As a grid constant, a body's arrays can be indexed without a copy in local memory.
template <class Body>
__global__ void __launch_bounds__(block_threads<Body>(), resident_blocks<Body>())
    kernel(const __grid_constant__ Body body) {
  body(static_cast<int32_t>(blockIdx.x));
}

TORCH_OPS_DEVICE int32_t this_thread() {
  return static_cast<int32_t>(threadIdx.x);
}

// The shared memory that the launch asked for.
template <class T = std::byte>
TORCH_OPS_DEVICE T* dynamic_shared(int32_t byte_offset = 0) {
  extern __shared__ __align__(16) std::byte memory[];
  return reinterpret_cast<T*>(memory + byte_offset);
}

// The grid has one dimension, so that no axis of a tensor meets a limit of it.
template <class Body>
void launch_blocks(int64_t blocks, const Body& body, int64_t dynamic_shared_bytes = 0) {
  if (blocks > INT32_MAX)
    throw std::length_error("torch_ops: the tensor is too large for a CUDA grid");
  if (blocks == 0) return;
  kernel<<<static_cast<unsigned>(blocks), block_threads<Body>(), dynamic_shared_bytes,
           current_stream()>>>(body);
  check_status(cudaGetLastError());
}

template <class Body>
struct EachItem {
  static constexpr int kResidentBlocks = resident_blocks<Body>();

  int64_t items;
  Body body;

  TORCH_OPS_DEVICE void operator()(uint32_t block) const {
    const int64_t item = int64_t{block} * kBlockThreads + threadIdx.x;
    if (item < items) body(item);
  }
};

template <class Body>
void launch(int64_t items, const Body& body) {
  launch_blocks(ceil_div(items, kBlockThreads), EachItem<Body>{items, body});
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
