#pragma once

#include <vector>

#include "tests/support/check.h"
#include "tools/simulated_gpu/gpu.h"

inline void throw_any_fault() {
  if (const std::string fault = simulated_gpu::take_fault(); !fault.empty())
    throw ptx::Fault(fault);
}

template <class Body>
__global__ void run_body(Body body) {
  body();
}

template <class Body>
void launch(dim3 grid, dim3 block, Body body, int dynamic_shared_bytes = 0) {
  run_body<<<grid, block, dynamic_shared_bytes>>>(body);
  throw_any_fault();
}

// An array that kernels may use.
template <class T>
struct Array {
  std::vector<T> values;
  ptx::Buffer buffer;

  Array(ptx::Role role, std::vector<T> initial)
      : values(std::move(initial)),
        buffer("an array", role, values.data(), values.size() * sizeof(T)) {}
};
