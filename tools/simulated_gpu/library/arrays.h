// The exact bytes that a call of a kernel may touch. They are tighter than its tensors' storage.
#pragma once

#include <functional>
#include <initializer_list>

#include "core/kernels.h"
#include "cuda/runtime/stream.h"
#include "tools/ptx/ptx.h"

namespace simulated_gpu {

struct Array {
  ptx::Role role;
  const char* name;
  const void* data;  // may be null
  int64_t bytes;
};

inline Array reads(const char* name, const void* data, int64_t bytes) {
  return {ptx::Role::input, name, data, bytes};
}

inline Array fills(const char* name, void* data, int64_t bytes) {
  return {ptx::Role::output, name, data, bytes};
}

// Lets what `call` enqueues at these arrays, and checks that it fills what it should. Calls take
// turns.
void with_arrays(std::initializer_list<Array> arrays, const std::function<void()>& call);

// The same memory, which kernels may use until it is released.
torch_ops::cuda::Allocation as_scratch(torch_ops::cuda::Allocation memory, int64_t bytes);

int64_t bytes_of(torch_ops::Element element);

// In elements, but for the offsets and indices.
int64_t offset_bytes(const torch_ops::PoolGeometry& geometry);
int64_t params_size(const torch_ops::GatherGeometry& geometry);  // from the first to the last
int64_t result_size(const torch_ops::GatherGeometry& geometry);
int64_t bins_size(const torch_ops::GatherGeometry& geometry);  // of a scatter's result
int64_t offset_bytes(const torch_ops::GatherGeometry& geometry);
int64_t index_bytes(const torch_ops::GatherGeometry& geometry);

}  // namespace simulated_gpu
